/* Sample the stack of a native program, which loads this library through LD_PRELOAD.
 *
 * The sandbox allows neither perf events nor ptrace, so a timer interrupts the process itself. At its exit,
 * each sample becomes a line of the file that EVOLVE_SAMPLES names. The line has a file and an offset for
 * each frame, innermost first, with tabs between them all.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { MOST_SAMPLES = 4000, MOST_FRAMES = 48, NANOSECONDS_APART = 1000000 };
enum { OWN_FRAMES = 2 }; /* A stack begins with the handler, and the kernel's way back from it. */

static void *frames[MOST_SAMPLES][MOST_FRAMES];
static int depths[MOST_SAMPLES];
static int ticks;
static pid_t sampled_process;
static timer_t timer;

/* Once the table is full, a sample replaces a random one, so that the table stands for the whole run. */
static void take_sample(int signal_number)
{
    unsigned tick = __atomic_fetch_add(&ticks, 1, __ATOMIC_RELAXED);
    unsigned slot = tick < MOST_SAMPLES ? tick : (tick * 2654435761u) % (tick + 1);
    if (slot < MOST_SAMPLES)
        depths[slot] = backtrace(frames[slot], MOST_FRAMES);
}

__attribute__((constructor)) static void start(void)
{
    backtrace(frames[0], 1); /* The first call loads a library, which a signal handler must not do. */
    struct sigaction action = {.sa_handler = take_sample, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    struct itimerspec period = {{0, NANOSECONDS_APART}, {0, NANOSECONDS_APART}};
    /* A clock of processor time would fire only at the kernel's ticks, too seldom for a short run. */
    if (sigaction(SIGPROF, &action, NULL) || timer_create(CLOCK_MONOTONIC, &event, &timer))
        return;
    sampled_process = getpid();
    timer_settime(timer, 0, &period, NULL);
}

__attribute__((destructor)) static void write_samples(void)
{
    if (getpid() != sampled_process)
        return;
    timer_delete(timer);
    char program[4096] = "";
    FILE *file = fopen(getenv("EVOLVE_SAMPLES"), "a");
    if (!file || readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    setvbuf(file, NULL, _IOLBF, 0);
    int samples = ticks < MOST_SAMPLES ? ticks : MOST_SAMPLES;
    for (int sample = 0; sample < samples; sample++) {
        for (int depth = OWN_FRAMES; depth < depths[sample]; depth++) {
            Dl_info symbol;
            struct link_map *object;
            /* An outer frame holds the address after its call, which may belong to the next line. */
            char *address = (char *)frames[sample][depth] - (depth > OWN_FRAMES);
            if (dladdr1(address, &symbol, (void **)&object, RTLD_DL_LINKMAP))
                fprintf(file, "%s\t%lx\t", *object->l_name ? object->l_name : program,
                        (unsigned long)(address - object->l_addr));
        }
        fputc('\n', file);
    }
    fclose(file);
}
