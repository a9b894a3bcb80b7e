"""Write the prompts that ask a model for a child or for notes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from evolve.core.records import AGENT, Failure, Program, Prompt, Spec
from evolve.edits.blocks import MARKER, lines_of
from evolve.edits.languages import is_python
from evolve.prompts import listing, results
from evolve.prompts.excerpts import function_and_opening, outline, without_markers
from evolve.prompts.loading import Templates
from evolve.prompts.reviews import MOST_APPROACHES
from evolve.prompts.trials import IdeaInHand, Leader, Trial, TriedIdea

# Of a file with more characters than this, a small model is shown only one function.
LONGEST_FOR_SMALL_MODEL = 2000
PROSE_SUFFIXES = (".md", ".txt", ".rst", ".tex")


@dataclass(frozen=True)
class Style:
    """How an operator wants its prompt to be written. The fields are those of the same name in Operator."""

    template: str
    instruction: str | None = None
    small_template: str | None = None
    shows_outline: bool = False


@dataclass(frozen=True)
class Material:
    """The programs and the history that one prompt may show."""

    parent: Program
    examples: Sequence[Program] = ()
    failures: Sequence[Failure] = ()
    other: Program | None = None  # The second parent.
    error: str | None = None  # Why the parent failed.
    tried: Sequence[Trial] = ()
    notes: str = ""
    seconds: float | None = None  # The parent's evaluation took this long.
    printed: str | None = None  # The parent printed this.
    leader: Leader | None = None
    ideas: Sequence[TriedIdea] = ()
    idea: IdeaInHand | None = None
    room: int = listing.ROOM_FOR_FILES  # The most characters for a parent that has several files.


class Prompter:
    """Writes the prompts of one campaign."""

    def __init__(self, spec: Spec, users_folder: Path | None = None, needed: Sequence[str] = ()) -> None:
        """Load the templates. `needed` are those that operators name, some of which may be a user's."""
        self._spec = spec
        folders = [Path(folder) for folder in (spec.prompts, users_folder) if folder]
        self._templates = Templates(folders, needed)
        is_prose = all(name.lower().endswith(PROSE_SUFFIXES) for name in spec.seed_files)
        self._campaign_values: dict[str, Any] = {
            "problem": spec,
            "marked": bool(MARKER.search(spec.seed)),
            "rules": listing.rules(spec),
            "rewriting": listing.rewriting(spec),
            "prose": is_prose,
            "noun": "text" if is_prose else "program",
            "has_python": any(map(is_python, spec.seed_files)),
            "show_tests": partial(results.show_tests, sign=spec.sign),
            "show_time": partial(results.show_time, limit=spec.timeout),
        }
        self._system_messages: dict[bool, str] = {}
        self._steering: dict[str, Sequence[str]] = {"hints": (), "bans": ()}

    def steer(self, hints: Sequence[str], bans: Sequence[str]) -> None:
        """Put a person's hints, and their reasons for banning programs, into every later prompt."""
        self._steering = {"hints": hints, "bans": bans}
        self._system_messages.clear()

    def _system(self, values: dict[str, Any]) -> str:
        """Return a system message. What a person has said is added even to a user's own template."""
        said = self._templates.render("steering", values | self._steering)
        return f"{self._templates.render('system', values)}\n\n{said}".strip()

    def system_message(self, small: bool) -> str:
        """Return the system message for a small model or a hosted one. Only steering changes it."""
        if small not in self._system_messages:
            values = self._campaign_values | {"small": small}
            self._system_messages[small] = self._system(values)
        return self._system_messages[small]

    def prompt(self, style: Style, material: Material, rng: Random, small: bool = False) -> Prompt:
        """Return the prompt that asks for a child. `small` says whether the model is a small one."""
        values = self._campaign_values | vars(material)
        values |= {
            "instruction": style.instruction,
            "small": small,
            "operator": style.template,
            "choose": rng.choice,
            "show": partial(listing.show_program, spec=self._spec, rng=rng, room=material.room),
            "beside": partial(listing.show_example, parent=material.parent),
        }
        if material.idea:
            values["instruction"] = self._templates.render("idea", values)
        shown = material.parent
        if style.shows_outline:
            shown = _outlined(material.parent)
            values["outline"] = shown
        system = self.system_message(small)
        if small and style.small_template and any(map(is_python, shown.files)):
            code, opening = _code_and_opening(shown, material.error, rng, style.shows_outline)
            values["code"] = code
            return Prompt(system, self._templates.render(style.small_template, values), opening)
        return Prompt(system, self._templates.render(style.template, values))

    def task(self, material: Material, facts: Mapping[str, Any]) -> Prompt:
        """Return an agent's task. `facts` are about its workspace, its limits and earlier agents' work."""
        values = self._campaign_values | vars(material) | dict(facts)
        values |= {
            "small": False,
            "operator": AGENT,
            "rules": listing.rules(self._spec, for_agent=True),
            "beside": partial(listing.show_example, parent=material.parent),
        }
        return Prompt(self._system(values), self._templates.render(AGENT, values))

    def notes(self, material: Material, has_stalled: bool = False) -> Prompt:
        """Return the prompt that asks for new notes and, after a stall, for new approaches.

        The material's parent is the best program.
        """
        values = self._campaign_values | vars(material)
        values |= {
            "small": False,
            "best": material.parent,
            "count": MOST_APPROACHES,
            "show": partial(listing.show_program, spec=self._spec, rng=Random(0)),
        }
        user = self._templates.render("approaches" if has_stalled else "notes", values)
        return Prompt(self.system_message(small=False), user)


def _outlined(program: Program) -> Program:
    files = {name: outline(text) if is_python(name) else text for name, text in program.files.items()}
    return replace(program, files=files)


def _code_and_opening(program: Program, error: str | None, rng: Random, is_outline: bool) -> tuple[str, str]:
    """Return the Python code that a small model is shown, and the words with which its reply must begin."""
    names = sorted(filter(is_python, program.files))
    name = rng.choice(names) if len(names) > 1 else names[0]
    source = program.files[name]
    function, start = function_and_opening(source, rng, _failing_line(error, name))
    if is_outline and start.endswith(" "):
        start += "return"  # A model that is left at an empty body just ends the code block.

    code = function
    if len(source) <= LONGEST_FOR_SMALL_MODEL:
        code = without_markers(lines_of(source))
    opening = f"```python\n{start.rstrip(' ')}"
    if len(program.files) > 1:
        opening = f"{name}\n{opening}"
    return code, opening


def _failing_line(error: str | None, file: str) -> int | None:
    """Return the last line of this file that a traceback names, if it names any."""
    lines = re.findall(rf'{re.escape(file)}", line (\d+)', error or "")
    return int(lines[-1]) if lines else None
