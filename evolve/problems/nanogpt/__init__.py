"""The problem `nanogpt`: train a small GPT faster, or to a lower loss.

Read `problem.py` first, and then `runner.py`, which makes one training run. `driver.py`, the other `driver_`
files and `evolve_harness.py` run in the sandbox with the candidate. `seed.py` is the seed, and `starter/` is
an example of a user's own script. All of the other files run in the scorer's process.
"""
