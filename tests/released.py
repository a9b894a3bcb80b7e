"""Campaigns that the first release stored, in `data/released/`. Never edit those files.

There is one for each built-in problem, `own` for a problem in a file, `object` for a pickled one,
and `openevolve-staged` for the task of that name in `data/peers/`.
They ran in the folder that `data/released/project/` holds, and only its path was changed afterwards.
"""

import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

DATA = Path(__file__).parent / "data/released"
NAMES = sorted(file.name.removesuffix(".sql.gz") for file in DATA.glob("*.sql.gz"))
BUILT_IN = [name for name in NAMES if name not in ("own", "object", "openevolve-staged")]


def restore(name, project):
    """Put the project in this folder with one of its campaigns, and return the campaign's folder."""
    shutil.copytree(DATA / "project", project, dirs_exist_ok=True)
    run = project / "runs" / name
    run.mkdir(parents=True)
    with closing(sqlite3.connect(run / "campaign.db")) as db:
        db.executescript(gzip.decompress((DATA / f"{name}.sql.gz").read_bytes()).decode())
    if name == "openevolve-staged":
        shutil.copytree(DATA.with_name("peers") / name, project / name)
    if name == "object":
        shutil.copy(DATA / "object.pickle", run / "problem.pickle")
    return run
