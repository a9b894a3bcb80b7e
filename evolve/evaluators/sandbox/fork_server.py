"""The fork server: a process that has the heavy imports loaded, and from which every candidate is forked.

It never sees a key, a scorer, a program or an input, so no candidate finds any of them in its memory.
These are its processes. The first is forked from a starter, and each other from the one above it:

    keeper          stays outside the namespaces, and cleans up once the engine has gone
      fork server   builds the sandbox, imports the preloaded modules, and opens lanes
        lane        starts one candidate at a time and watches it (lane.py)
          candidate is confined, and answers calls (call_server.py) or becomes a command (launcher.py)

One fork server opens the lanes of many workers, unless their candidates could then affect each other.

A lifeline is a socket whose other end only the engine holds, so it becomes readable when the engine ends or
wants its holders to. The fork server has one, and the lanes of each worker have another.
"""

import gc
import importlib
import itertools
import os
import select
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from evolve.core.problem import Limits
from evolve.evaluators import wire
from evolve.evaluators.sandbox import fixtures, libc, namespaces, processes, scratch
from evolve.evaluators.sandbox.enclosure import FIXTURES_FOLDER, LINUX, Plan, Sandbox, warm_up_guards
from evolve.evaluators.sandbox.lane import open_lane

_SECONDS_TO_END = 1.0
_CANNOT_ISOLATE = 78  # The exit status by which a fork server says that namespaces do not work here.


def warm_up() -> None:
    """Do in the starter what every fork server or candidate would otherwise do for the first time."""
    tempfile.gettempdir()
    compile("pass", "<nothing>", "exec")
    warm_up_guards()


def main(scorer_fd: int, lifeline: int) -> None:
    """Be the keeper: run the fork server, and then remove all of its processes and files."""
    scorer = socket.socket(fileno=scorer_fd)
    # Process 1 of a namespace gets only the signals that it handles. Without Python's handler for
    # SIGINT, a candidate cannot interrupt it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        home = Path(tempfile.mkdtemp(prefix="evolve-")).resolve()
        try:
            _run_fork_server(scorer, lifeline, home)
        finally:
            _end_descendants()
            scratch.remove(home)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os.killpg(0, signal.SIGKILL)


def _run_fork_server(scorer: socket.socket, lifeline: int, home: Path) -> None:
    """Receive the scorer's plan and run the fork server, in namespaces if this machine allows them."""
    processes.wait_until_readable(scorer, lifeline)
    message = wire.receive(scorer)
    message["limits"] = Limits(**message["limits"])
    plan = Plan(**message)
    try:
        fixtures.copy(Path(plan.repository), plan.fixed, home / FIXTURES_FOLDER)
    except OSError as error:
        wire.send(scorer, {"fault": f"The seed folder cannot be copied to {home.parent}: {error}."})
        return

    serve = partial(_serve, plan, home, scorer, lifeline)
    if LINUX:
        libc.adopt_orphans()
    if LINUX and "namespaces" not in plan.without:
        serve_isolated = partial(serve, isolated=True)
        status = _supervise(partial(_run_in_namespaces, serve_isolated), lifeline)
        if status != _CANNOT_ISOLATE:
            return
    _supervise(partial(serve, isolated=False), lifeline)


def _supervise(work: Callable[[], None], lifeline: int) -> int:
    """Run `work` in a child and return its exit status. Raise EOFError once the engine has gone."""
    child_ended, held_by_child = os.pipe()
    pid = processes.fork(work)
    os.close(held_by_child)
    try:
        processes.wait_until_readable(child_ended, lifeline)
    except EOFError:
        # The child watches the lifeline too. If it ends by itself, no search for descendants is needed.
        if select.select([child_ended], [], [], _SECONDS_TO_END)[0]:
            processes.wait_for_exit(pid)
        raise
    return processes.wait_for_exit(pid)


def _run_in_namespaces(work: Callable[[], None]) -> None:
    """Run `work` as process 1 of new namespaces, and exit with its status."""
    try:
        namespaces.unshare_for_fork_server()
    except OSError:
        os._exit(_CANNOT_ISOLATE)
    status = processes.wait_for_exit(processes.fork(work))
    os._exit(status % 256)


def _end_descendants() -> None:
    """Kill all that is left below this process. To list it means reading every process of the machine."""
    with suppress(ChildProcessError):  # There is no child, and so no other descendant.
        while True:
            os.waitpid(-1, os.WNOHANG)
            processes.kill(processes.descendants())
            os.wait()


def _serve(plan: Plan, home: Path, scorer: socket.socket, lifeline: int, *, isolated: bool) -> None:
    """Be the fork server: build the sandbox, preload, and then open a lane whenever a scorer asks."""
    if LINUX:
        libc.adopt_orphans()
    try:
        sandbox = Sandbox(plan, home, isolated)
    except OSError:
        if isolated:  # This happens in a container that masks parts of /proc, and under AppArmor.
            os._exit(_CANNOT_ISOLATE)
        raise
    fault = _network_fault(sandbox) or _preload(sandbox)
    if fault:
        wire.send(scorer, {"fault": fault})
        return
    wire.send(scorer, {"guards": sandbox.guards(), "can_share": sandbox.can_be_shared()})
    gc.freeze()  # Otherwise a garbage collection in a fork would copy every page.
    for number in itertools.count():
        processes.wait_until_readable(scorer, lifeline)
        _, descriptors, _, _ = socket.recv_fds(scorer, 1, 3)
        if not descriptors:
            return
        processes.fork(partial(open_lane, sandbox, number, scorer, *descriptors))
        for descriptor in descriptors:
            os.close(descriptor)
        _collect_ended_lanes()


def _collect_ended_lanes() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _network_fault(sandbox: Sandbox) -> str | None:
    """Return a message if the programs need a loopback network that this sandbox would deny them."""
    blocks_network = sandbox.landlock_version or sandbox.seccomp_filter
    if sandbox.plan.loopback and not sandbox.isolated and blocks_network:
        return (
            "This problem's programs need a network of their own, which takes user namespaces; "
            "allow those, or run with --no-confine on a machine that you can throw away."
        )
    return None


def _preload(sandbox: Sandbox) -> str | None:
    """Import the modules in the problem's `preload=`, and return a message if one cannot be imported."""
    sandbox.make_scratch()  # Some modules write to a home or temporary folder as they are imported.
    count = _count_safe_to_preload(sandbox.plan)
    for module in sandbox.plan.preload[:count]:
        try:
            importlib.import_module(module)
        except Exception as error:
            return f"The module {module} in preload= cannot be imported ({error}); name an installed library."
    sys.stdout.flush()  # Otherwise every fork would print again what the modules have printed.
    sandbox.remove_scratch()
    return None


def _count_safe_to_preload(plan: Plan) -> int:
    """Return how many of the modules can be imported before one opens a GPU.

    A GPU that the fork server had opened would be unusable in every fork. So the imports are first tried
    in a child, whose exit status is the count. The candidate imports the other modules itself.
    """
    if not plan.devices or not plan.preload:
        return len(plan.preload)

    def try_imports() -> None:
        for count, module in enumerate(plan.preload):
            with suppress(Exception):
                importlib.import_module(module)
            open_files = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
            if not open_files.isdisjoint(plan.devices):
                os._exit(count)
        os._exit(len(plan.preload))

    status = processes.wait_for_exit(processes.fork(try_imports))
    return max(0, status)
