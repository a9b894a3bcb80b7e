"""Every construction in the gallery is valid, and has the value that the gallery's page gives it."""

import re
from decimal import Decimal
from importlib import import_module
from pathlib import Path

import pytest

from evolve.constructions import parse, read

GALLERY = Path(__file__).parents[1] / "gallery"
FOLDERS = sorted(folder.name for folder in GALLERY.iterdir() if folder.is_dir())
# A row links to its folder in its first cell, and has its value in the second.
STATED = dict(
    re.findall(r"^\| \[[^]]+\]\(([\w-]+)\) \| \**([\d.]+)", (GALLERY / "README.md").read_text(), re.M)
)


def test_the_page_lists_every_folder():
    assert sorted(STATED) == FOLDERS
    for folder in FOLDERS:
        assert {"command.sh", "lineage.txt"} < {file.name for file in (GALLERY / folder).iterdir()}


@pytest.mark.parametrize(
    "file", sorted(GALLERY.glob("*/construction.json")), ids=lambda file: file.parent.name
)
def test_a_construction_has_its_stated_value(file):
    problem, *parameters = file.parent.name.split("-")
    data = parse(read(file))
    score = import_module(f"evolve.problems.{problem}.problem").verify(data)["score"]
    stated = Decimal(STATED[file.parent.name])
    assert round(Decimal(float(score)), -stated.as_tuple().exponent) == stated
    if problem == "matmul":
        shape, ring = [*parameters, "Z"][:2]
        assert (f"{data['n']}x{data['m']}x{data['p']}", data["ring"]) == (shape, ring)
    elif parameters[0].isdigit():
        assert str(data.get("kind") or data.get("d") or data["n"]) == parameters[0]
