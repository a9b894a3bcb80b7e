prompt:
  system_message: |
    Improve a rule that dispatches jobs to four machines as the jobs arrive.

    Whenever a machine is idle and jobs are waiting, `choose(now, machine, machines, queue)` is called. It returns
    the index in `queue` of the job to start on that machine, or None to leave the machine idle until the next
    job arrives or ends. If nothing more would happen, None starts the first job.

    A job has `arrival`, `size`, `family` (0 to 5), `due` and `weight`. A machine has `number`, `family` (that of
    its last job), `free_at`, `speeds` (one for each family) and `setups` (a 6 by 6 table). A job takes
    `machine.setups[machine.family][job.family] + job.size / machine.speeds[job.family]`.

    The cost is the sum of weight times lateness. There are six workloads of 400 jobs each, and the program is
    loaded anew for each. They differ in load, burstiness, setups, the spread of sizes and the mix of families.
    A workload scores the cost of first come, first served, divided by your cost. The score is their geometric mean.

    Use only the standard library and NumPy. Be deterministic, and keep well under the limit of 20 seconds in all.
evaluator:
  timeout: 20
