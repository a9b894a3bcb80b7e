"""The size of a `capset` campaign's database, as release 0.1.0 stores it and in today's format.

The release runs the campaign, with no model, and today's code migrates it. So both hold the same attempts.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import _release

from evolve.store import Store
from evolve.store.artifacts import unpacked


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=600)
    _release.add_option(parser)
    options = parser.parse_args()
    with _release.checkout(options.release) as release, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "evolve", "run", "capset", "--attempts", str(options.attempts)]
        environment = os.environ | {"PYTHONPATH": str(release)}
        subprocess.run(
            [*command, "--out", "run"], cwd=folder, env=environment, capture_output=True, check=True
        )
        file = Path(folder, "run/campaign.db")
        with closing(sqlite3.connect(file)) as db:
            before = db.execute("SELECT evaluation, name, data FROM artifacts").fetchall()
        old_size = file.stat().st_size

        started = time.process_time()
        with Store.open(file.parent) as store:
            seconds = time.process_time() - started
            sql = "SELECT evaluation, name, data, size FROM artifacts JOIN contents ON id = content"
            after = {(*place, unpacked(data, size)) for *place, data, size in store.db.execute(sql)}
            contents, stored = store.db.execute("SELECT count(*), sum(length(data)) FROM contents").fetchone()
        new_size = file.stat().st_size
    if after != set(before):
        raise SystemExit("The migration changed an artifact.")
    whole = sum(len(data) for *_, data in before)
    print(f"{options.attempts} attempts returned {len(before)} artifacts, of which {contents} are different.")
    print(f"The artifacts: {stored:,} bytes against {whole:,}, ratio {stored / whole:.3f}")
    print(f"The database: {new_size:,} bytes against {old_size:,}, ratio {new_size / old_size:.3f}")
    print(f"The migration took {seconds:.2f} s of processor time.")


if __name__ == "__main__":
    main()
