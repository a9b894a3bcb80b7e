"""Give the rows release 0.1.0 as a baseline."""

import argparse
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RELEASE = "2e4f937"
ROOT = Path(__file__).resolve().parents[2]


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--release", type=Path, help="a checkout of 0.1.0; by default it is taken from git")


@contextmanager
def checkout(given: Path | None) -> Iterator[Path]:
    """Yield a folder that holds the release's package, which PYTHONPATH can then name."""
    if given:
        yield given.absolute()
        return
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)
