"""Call a program that searches for a construction, and hand what it found on to its children."""

import ast
import hashlib
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolve.constructions.files import parse, read
from evolve.constructions.scoring import within
from evolve.core.errors import UsageError
from evolve.core.problem import Context, Invalid, Scorer, Stage

MOST_POOL_MIB = 8  # A pool is stored with every attempt that keeps it.
_SECONDS_IN_A_DAY = 86_400
_TERMS = """\
Use about `seconds` of processor time on each core that you have, and draw all randomness from the integer
`seed`. `start` is {start}.
It may use Numba if that is installed, or C that it builds with `cc -shared -fPIC` and loads by ctypes."""
_POOL_TERMS = """
If `search` has a further parameter `pool`, it may return {"best": answer, "pool": a list of any plain data}.
Only the answer is scored. Its children get that list as `pool`, which is empty at first."""
_LENGTHENING_TERMS = """
`seconds` is {seconds:g} at first. It doubles for the children of a program that improves on `start`, up to
{longest:g}, so the search should make good use of any budget between these."""

# This turns a program's answer into the construction that children start from, and the scorer's result.
Appraise = Callable[[Any], tuple[Any, dict[str, Any]]]


def opening(file: Path | None, take: Callable[[Any], Any]) -> Any:
    """Return the construction from which the user wants a search to start, or None if there is no file.

    `take` turns the parsed file into the form that a program is given. It raises Invalid if it cannot.
    """
    if not file:
        return None
    try:
        return take(parse(read(file)))
    except (Invalid, OverflowError) as reason:
        raise UsageError(f"The search cannot start from {file}. {reason}") from None


@dataclass(frozen=True)
class Turn:
    """What one program is given for its search."""

    seconds: float
    random_seed: int
    start: Any
    pool: list[Any] | None  # This is None for a program whose `search` takes no pool.

    def take(self, candidate: Any, *arguments: Any) -> tuple[Any, list[Any] | None]:
        """Call the program's `search`. Return its answer, and its new pool if it gave one."""
        arguments = (*arguments, self.seconds, self.random_seed, self.start)
        if self.pool is None:
            return candidate.search(*arguments), None
        answer = candidate.search(*arguments, pool=self.pool)
        if not isinstance(answer, dict):
            return answer, None
        if answer.keys() != {"best", "pool"} or not isinstance(answer["pool"], list | tuple):
            raise Invalid('A dict from search must be {"best": the answer, "pool": a list}.')
        if len(pickle.dumps(answer["pool"])) > MOST_POOL_MIB * 2**20:
            raise Invalid(f"The pool may take at most {MOST_POOL_MIB} MiB.")
        return answer["best"], list(answer["pool"])


@dataclass(frozen=True)
class Search:
    """How a scorer calls a program's `search(..., seconds, seed, start)`, and hands its result on."""

    seconds: float  # The processor time that one call should use at first.
    inherit: bool  # Whether a child starts from its parent's construction.
    first: Any = None  # The start for a program that inherits none.
    longest: float | None = None  # The most seconds that a line of programs can earn by gaining.
    minimize: bool = False

    def __post_init__(self) -> None:
        within("seconds", self.seconds, 0.001, _SECONDS_IN_A_DAY)
        if self.longest is not None:
            within("longest", self.longest, self.seconds, _SECONDS_IN_A_DAY)
            if not self.inherit:
                raise UsageError("The parameter longest needs inherit=true, since a child inherits its time.")

    @property
    def timeout(self) -> float:
        """Return the time limit of the longest evaluation."""
        return self.timeout_for(self.longest or self.seconds)

    @staticmethod
    def timeout_for(seconds: float) -> float:
        """Return a search's time limit. It is measured on the clock, so it leaves room for a busy machine."""
        return 4 * seconds + 10

    @property
    def terms(self) -> str:
        """Return the sentences that explain the arguments of `search` in the problem's description."""
        if not self.inherit:
            given = "None" if self.first is None else "a construction in that same form, to be improved"
            return _TERMS.format(start=given)
        terms = _TERMS.format(start="the parent program's result in that same form, to be improved, or None")
        if self.longest:
            terms += _LENGTHENING_TERMS.format(seconds=self.seconds, longest=self.longest)
        return terms + _POOL_TERMS

    def scorer(self, arguments: Sequence[Any], appraise: Appraise) -> Scorer:
        """Return a scorer that calls `search` once. `arguments` are those that come before `seconds`."""

        def score(candidate: Any, rng: np.random.Generator, context: Context) -> dict[str, Any]:
            turn = self.begin(rng, context)
            answer, pool = turn.take(candidate, *arguments)
            construction, result = appraise(answer)
            self.keep(context, turn, construction, result["score"], pool)
            return result | ({"search_seconds": turn.seconds} if self.longest else {})

        return score

    def stages(self, arguments: Sequence[Any], appraise: Appraise) -> list[Stage]:
        """Return a stage that tries a short search, so that a broken program cannot waste a long one."""

        def score_briefly(candidate: Any, rng: np.random.Generator, context: Context) -> Any:
            turn = self.begin(rng, context)
            brief = Turn(self.seconds / 4, turn.random_seed, turn.start, turn.pool)
            answer, _ = brief.take(candidate, *arguments)
            _, result = appraise(answer)
            return result["score"]

        return [Stage(score_briefly, timeout=self.timeout_for(self.seconds))] if self.longest else []

    def begin(self, rng: np.random.Generator, context: Context) -> Turn:
        """Return what the program that is being scored is given.

        Children that inherit the same start get different random seeds, or all would try the same moves.
        """
        random_seed = int(rng.integers(2**32))
        kept = self._kept_by_parent(context)
        pool = kept.get("pool", []) if _takes_pool(context.files) else None
        if not kept:
            return Turn(self.seconds, random_seed, self.first, pool)
        identity = ascii((random_seed, kept["seed"], sorted(context.files.items())))
        digest = hashlib.sha256(identity.encode()).digest()
        earned = max(kept.get("seconds", 0), self.seconds)
        seconds = min(earned, self.longest or self.seconds)
        return Turn(seconds, int.from_bytes(digest[:4]), kept["start"], pool)

    def keep(self, context: Context, turn: Turn, start: Any, score: float, pool: list[Any] | None) -> None:
        """Hand the construction `start` on to this program's children, with the time that it has earned."""
        if not self.inherit:
            return
        inherited = self._kept_by_parent(context)
        score_before = inherited.get("score", float(score))
        has_gained = float(score) < score_before if self.minimize else float(score) > score_before
        kept = {
            "seed": turn.random_seed,
            "start": start,
            "score": float(score),
            "seconds": 2 * turn.seconds if has_gained else turn.seconds,
            "pool": inherited.get("pool", []) if pool is None else pool,
        }
        context.keep(kept)

    def _kept_by_parent(self, context: Context) -> Mapping[str, Any]:
        return (context.inherited or {}) if self.inherit else {}


def _takes_pool(files: Mapping[str, str]) -> bool:
    """Return whether the program defines `search` with a parameter named `pool`."""
    for name, source in files.items():
        if not name.endswith(".py") or "pool" not in source:
            continue
        try:
            statements = ast.parse(source).body
        except SyntaxError:
            continue  # Calling the program reports this.
        for function in statements:
            if isinstance(function, ast.FunctionDef) and function.name == "search":
                parameters = [*function.args.args, *function.args.kwonlyargs]
                if any(parameter.arg == "pool" for parameter in parameters):
                    return True
    return False
