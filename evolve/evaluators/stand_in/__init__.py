"""Keep a program apart from an evaluator that was written to load it.

The evaluator and the program each get a sandbox. Where the evaluator expects the program's file, it finds a
stand-in. Whichever of its processes runs that file gets functions that forward each call to the program.

    the scorer               apart.py starts both sandboxes, and joins them by one socket
    the evaluator's sandbox  hooks.py plants the stand-in, namespace.py fills it, and link.py makes the calls
    the program's sandbox    host.py forks a session.py for each of the evaluator's processes

Arguments go to the program as pickles (lending.py, borrowed.py). What comes back is only ever data or a
handle (values.py), and is checked as a scorer would check it. Beyond plain calls, a child may do only what
the seed was seen to do (arrangement.py).
"""
