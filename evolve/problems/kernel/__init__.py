"""The problem `kernel`: write GPU kernels that are faster than PyTorch.

Read `problem.py` first, and then `stages.py`, which holds the scorers. The files in `driver/` run in the
sandbox with the candidate. All of the others run in the scorer's process.
"""
