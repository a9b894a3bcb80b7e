"""Run tasks that were written for a peer, OpenEvolve, ShinkaEvolve or SkyDiscover, as ordinary problems.

No peer need be installed. `layout.py` recognises a task, `task.py` runs its evaluator, `survey.py` finds out
whether that can be kept apart from the program, and `problem.py` makes a Problem of it all. `config.py` and
`defaults.py` read its YAML settings. The files in `inside/` run in the sandbox.
"""
