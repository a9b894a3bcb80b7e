"""This file is put in the sandbox as `sitecustomize.py`, so that Python starts a tool before the command.

The tool is another file of this folder. Each process adds its report to one file, as a line of JSON.
"""

from __future__ import annotations

import atexit
import importlib
import json
import os
import sys
import time
from importlib.machinery import PathFinder
from importlib.util import module_from_spec


def _run_the_environments_own(folder: str) -> None:
    """Run the `sitecustomize` that this file has hidden, if there is one."""
    elsewhere = [entry for entry in sys.path if os.path.realpath(entry) != folder]
    spec = PathFinder.find_spec("sitecustomize", elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def _start(folder: str) -> None:
    began = time.perf_counter()
    with open(os.path.join(folder, "_evolve_plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    own_files = {os.path.join(folder, name): name for name in plan["editable"]}
    tool = importlib.import_module("_evolve_tool").start(plan, own_files)
    seconds_to_start = time.perf_counter() - began

    def write_report() -> None:
        line = json.dumps({**tool.report(), "seconds_to_start": seconds_to_start})
        with open(os.path.join(folder, "_evolve_report"), "a", encoding="utf-8") as file:
            file.write(line + "\n")

    atexit.register(write_report)


if __name__ == "sitecustomize":
    _folder = os.path.dirname(os.path.realpath(__file__))
    _run_the_environments_own(_folder)
    _start(_folder)
