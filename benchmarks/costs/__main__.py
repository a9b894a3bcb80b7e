"""Measure each of the engine's costs as a ratio to a baseline from the same run.

Run it with `python benchmarks/costs`, or name some rows: `python benchmarks/costs stateful_calls`.

Every other file in this folder is a row, unless its name starts with an underscore. A row is a script that
needs no arguments and prints its own figures. It can import the modules in `benchmarks/`, such as `workload`.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent


def run(row: Path) -> bool:
    """Run a row in a process of its own, so that no row warms up another. Return whether it succeeded."""
    print(f"\n{row.stem} (the machine's load is {os.getloadavg()[0]:.1f})", flush=True)
    import_path = [str(FOLDER.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(import_path)}
    return subprocess.run([sys.executable, row], env=environment).returncode == 0


def main() -> None:
    rows = {file.stem: file for file in sorted(FOLDER.glob("[!_]*.py"))}
    parser = argparse.ArgumentParser(prog="python benchmarks/costs", description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"one of {', '.join(rows)}; by default, all")
    names = parser.parse_args().rows or list(rows)
    if unknown := [name for name in names if name not in rows]:
        parser.error(f"there is no row {unknown[0]}; the rows are {', '.join(rows)}")
    failed = [name for name in names if not run(rows[name])]
    if failed:
        sys.exit(f"These rows failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
