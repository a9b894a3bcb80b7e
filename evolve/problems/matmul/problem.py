"""Matrix multiplication in few multiplications: low-rank decompositions of its tensor."""

import math
import re
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import numpy as np

from evolve import Context, Invalid, Problem, Stage, UsageError
from evolve.constructions import Search, Turn, claims, opening, record, scored, within
from evolve.problems.matmul.answers import to_answer, to_construction
from evolve.problems.matmul.known import best_known
from evolve.problems.matmul.scheme import RINGS, Shape, check_scheme, read_scheme
from evolve.problems.matmul.writing import as_python, as_text

MAX_SEARCH_SIDE = 8
MAX_STARTS = 1000
RELIABILITY_BONUS = 0.01  # The score is this much below the rank if every random start reaches that rank.
SMALL_SHAPE_SECONDS = 0.05
SEEDS = {"flips": "seed.py", "numeric": "seed_numeric.py", "learned": "seed_learned.py"}
MAX_LEARNED_PRODUCTS = 27  # The network reads the whole tensor, which has the square of this many entries.
COEFFICIENTS = {
    "Z": "integers",
    "Z2": "integers, and the sums are taken modulo 2",
    "Q": 'integers, floats that are exact as decimals, or texts such as "1/3"',
    "C": "integers, or floats or complex numbers that are exact as decimals",
}
DESCRIPTION = """\
Multiply an n x m by an m x p matrix in few multiplications, for (n, m, p) = {shape} over {ring}.
`search(shape, ring, seconds, seed, start)` returns three matrices (U, V, W) with n*m, m*p and p*n rows, and
one column for each multiplication. sum_r U[a][r] * V[b][r] * W[c][r] must be exactly 1 where
(a, b, c) = (i*m + j, j*p + k, k*n + i), and 0 elsewhere. Entries are {coefficients}.
It is called with {starts} seeds. The score is the lowest rank, less a little for the share that reach it.
It must work for smaller shapes too.
{terms}"""

# Three numbers are separated by commas or by signs of multiplication, and may stand in brackets.
_SHAPE = re.compile(r"[(\[<]?(\d{1,3})[,x\xd7*](\d{1,3})[,x\xd7*](\d{1,3})[)\]>]?")


def parse_shape(shape: Any) -> Shape:
    """Return the sides of a shape that is given as three numbers, or as a text such as "2x2x2"."""
    text = ",".join(map(str, shape)) if isinstance(shape, list | tuple) else str(shape)
    without_spaces = "".join(text.lower().split())
    match = _SHAPE.fullmatch(without_spaces)
    if match is None:
        raise UsageError(f"The parameter shape must be three sides, like 2,2,2 or 2x2x2, not {text!r:.40}.")
    return int(match[1]), int(match[2]), int(match[3])


def _show_shape(shape: Shape) -> str:
    return "x".join(map(str, shape))


def verify(data: Any) -> dict[str, Any]:
    """Return the rank of the scheme in a parsed file, or raise Invalid with what is wrong."""
    scheme = read_scheme(data)
    shape = _show_shape(scheme.shape)
    if "shape" in data:
        stated_shape = parse_shape(data["shape"])
        if stated_shape != scheme.shape:
            raise Invalid(f"The scheme is for the shape {shape}, not {_show_shape(stated_shape)}.")
    check_scheme(scheme)
    false_claims = claims(data, rank=scheme.rank, published=scheme.rank)
    return {
        "score": scheme.rank,
        "rank": scheme.rank,
        "feedback": f"{shape} over {scheme.ring} in {scheme.rank} multiplications.{false_claims}",
        "artifacts": {"algorithm.txt": as_text(scheme), "multiply.py": as_python(scheme)},
        **record(best_known(scheme.shape, RINGS[scheme.ring])),
    }


def _afresh(turn: Turn, seconds: float, number: int = 0) -> Turn:
    """Return the turn for a random start, which is given nothing that the program inherited."""
    return Turn(seconds, turn.random_seed + number, None, None if turn.pool is None else [])


@dataclass(frozen=True)
class _Scorers:
    """The scorer and the stage of the problem, for one choice of its parameters."""

    shape: Shape
    ring: str
    starts: int
    search: Search
    bonus_above: int  # Only a rank above this one earns the bonus for reliability.

    @property
    def small_shape(self) -> Shape:
        """Return the shape on which the stage tries a program, which has no side longer than 2."""
        n, m, p = self.shape
        return min(n, 2), min(m, 2), min(p, 2)

    def score(self, candidate: Any, rng: np.random.Generator, context: Context) -> dict[str, Any]:
        """Run the program's search several times, and score it by the lowest rank that it reaches."""
        turn = self.search.begin(rng, context)
        answers, pools = zip(
            *(call.take(candidate, self.shape, self.ring) for call in self._calls(turn)), strict=True
        )
        results = [scored(verify, to_construction(answer, self.shape, self.ring)) for answer in answers]
        ranks = [result["rank"] for result in results]
        rank = min(ranks)
        # In a tie the last call wins. It went on from the inherited scheme, if there was one, so children
        # carry that search further.
        best = max(index for index in range(len(ranks)) if ranks[index] == rank)
        self.search.keep(context, turn, answers[best], rank, pools[best])

        random_ranks = ranks[: self.starts]
        share = random_ranks.count(rank) / self.starts
        return results[best] | {
            "score": rank - RELIABILITY_BONUS * share if rank > self.bonus_above else rank,
            "share": share,
            "feedback": f"{results[best]['feedback']} The random starts reached {sorted(random_ranks)}.",
        }

    def _calls(self, turn: Turn) -> list[Turn]:
        """Return what each call to the program's `search` is given.

        The random starts share the time. If there is a scheme to start from, a last call gets half of it.
        """
        seconds = turn.seconds if turn.start is None else turn.seconds / 2
        calls = [_afresh(turn, seconds / self.starts, number) for number in range(self.starts)]
        if turn.start is not None:
            calls.append(replace(turn, seconds=seconds))
        return calls

    def score_small_shape(self, candidate: Any, rng: np.random.Generator, context: Context) -> Any:
        """Return the rank that one short search reaches on the small shape."""
        seconds = min(SMALL_SHAPE_SECONDS, self.search.seconds)
        turn = _afresh(self.search.begin(rng, context), seconds)
        answer, _ = turn.take(candidate, self.small_shape, self.ring)
        return scored(verify, to_construction(answer, self.small_shape, self.ring))["rank"]


def _check_that_it_can_learn(shape: Shape) -> None:
    if find_spec("torch") is None:
        raise UsageError("The method learned needs torch; install it, as in pip install '.[local]'.")
    if math.prod(shape) > MAX_LEARNED_PRODUCTS:
        raise UsageError(
            f"The method learned takes shapes whose sides multiply to at most {MAX_LEARNED_PRODUCTS}, "
            f"so use the method flips for {_show_shape(shape)}."
        )


def problem(
    shape: tuple[int, int, int] | str = "3,3,3",
    ring: Literal["Z", "Z2", "Q", "C"] = "Z",
    method: Literal["flips", "numeric", "learned"] = "flips",
    seconds: float | None = None,
    starts: int | None = None,
    inherit: bool = False,
    start: Path | None = None,
    beyond: bool = False,
    longest: float | None = None,
) -> Problem:
    """Return the problem for one shape and ring. `seconds` is the time for all the `starts` together.

    A rank that matches the record earns no bonus for reliability, since it would then seem to beat the
    record. `beyond` keeps the bonus there too, for a search that aims past the record.
    """
    sides = parse_shape(shape)
    is_learned = method == "learned"
    # A network needs a while to learn anything, so its time is longer and is not shared out.
    if seconds is None:
        seconds = 20.0 if is_learned else 1.0
    if starts is None:
        starts = 1 if is_learned else 4
    if is_learned:
        _check_that_it_can_learn(sides)

    def read_start(data: Any) -> Any:
        scheme = read_scheme(data)
        verify(data | {"shape": sides, "ring": ring})  # It must hold for the problem's shape and ring.
        return to_answer(scheme)

    search = Search(seconds, inherit, opening(start, read_start), longest, minimize=True)
    for side in sides:
        within("shape's every side", side, 1, MAX_SEARCH_SIDE)
    within("starts", starts, 1, MAX_STARTS)

    known = best_known(sides, ring)
    bonus_above = 0 if known is None or beyond else known[0]
    scorers = _Scorers(sides, ring, starts, search, bonus_above)
    stages = []
    if scorers.small_shape != sides:
        small_timeout = search.timeout_for(SMALL_SHAPE_SECONDS)
        stages.append(Stage(scorers.score_small_shape, timeout=small_timeout, threshold="parent"))

    return Problem(
        DESCRIPTION.format(
            shape=sides, ring=ring, coefficients=COEFFICIENTS[ring], starts=starts, terms=search.terms
        ),
        seed=SEEDS[method],
        score=scorers.score,
        minimize=True,
        timeout=search.timeout,
        stages=stages,
        preload=["torch", "torch._dynamo"] if is_learned else [],  # Every optimiser imports torch._dynamo.
        gpus=1 if is_learned and Path("/dev/nvidiactl").exists() else 0,
        verify=verify,
        best_known=known,
        version=1,
    )
