"""The steps that led to a program, and which of them wrote each of its lines."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from evolve.core.records import GIVEN
from evolve.edits.blocks import lines_of
from evolve.store import Reader, history, steering, versions
from evolve.store.history import Node
from evolve.store.reader import Row

# For one file of an ancestor, this maps the index of a line to the lines of the final program that it became.
_TracedLines = dict[int, list[int]]


def steps(reader: Reader, program: int) -> list[Row]:
    """Return what `evolve lineage --json` prints: a row for each program from the seed to this one.

    A step's gain is over the last step before it that has a score. Positive is better.
    """
    reader.program(program)  # This raises a UsageError if there is no such program.
    sign = reader.spec().sign
    judged = bool(reader.fact("judged"))
    events = steering.events(reader)
    rows = []
    last_score: float | None = None
    for node in history.chain(reader, program):
        gain = None
        if node.score is not None:
            if last_score is not None:
                gain = sign * (node.score - last_score) + 0.0  # Adding zero turns -0.0 into 0.0.
            last_score = node.score
        earlier = versions.earlier_score(reader, node.id)
        is_searched = node.operator not in GIVEN
        rows.append(
            {
                "id": node.id,
                "score": node.score,
                "operator": node.operator,
                "attempt": node.attempt,
                "model": node.model,
                "outcome": node.outcome,
                "gain": gain,
                "parents": _parents(node),
                "judged": judged,
                "banned": bool(node.banned),
                "earlier_score": earlier.score if earlier else None,
                "hints": list(steering.hints_seen(events, node.attempt or 0)) if is_searched else [],
            }
        )
    return rows


def _parents(node: Node) -> list[int]:
    return [parent for parent in (node.parent, node.mate) if parent]


def blame(
    program: int, nodes: Mapping[int, Node], files: Callable[[int], Mapping[str, str]]
) -> dict[str, list[int]]:
    """Return, for each line of each of a program's files, the earliest ancestor that had that line.

    Each line is traced back from child to parent for as long as it stays the same. As in git, a line that
    both parents have is credited to the first. `files` returns any program's files.
    """
    authors: dict[str, list[int]] = {}
    # By ancestor and file, these are the lines that have been traced that far, and may go further back.
    traced: dict[int, dict[str, _TracedLines]] = defaultdict(lambda: defaultdict(dict))
    for name, text in files(program).items():
        count = len(lines_of(text))
        authors[name] = [program] * count
        traced[program][name] = {index: [index] for index in range(count)}

    while traced:
        # A parent is older than its children, so no further lines can reach the newest program in `traced`.
        child = max(traced)
        pending = traced.pop(child)
        child_files = files(child)
        for parent in _parents(nodes[child]):
            parent_files = files(parent)
            for name in pending.keys() & parent_files.keys():
                unchanged = _unchanged_lines(lines_of(parent_files[name]), lines_of(child_files[name]))
                for parent_index, child_index in unchanged:
                    for line in pending[name].pop(child_index, ()):
                        authors[name][line] = parent
                        traced[parent][name].setdefault(parent_index, []).append(line)
    return authors


def _unchanged_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the old and the new index of each line that stayed the same.

    Most changes are small, so the equal lines at the start and the end are matched without a search.
    """
    head = _count_equal_at_start(old, new)
    tail = _count_equal_at_start(old[head:][::-1], new[head:][::-1])
    for index in range(head):
        yield index, index
    for from_end in range(1, tail + 1):
        yield len(old) - from_end, len(new) - from_end
    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]
    for old_start, new_start, size in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
        for offset in range(size):
            yield head + old_start + offset, head + new_start + offset


def _count_equal_at_start(old: Sequence[str], new: Sequence[str]) -> int:
    for index, (old_line, new_line) in enumerate(zip(old, new, strict=False)):
        if old_line != new_line:
            return index
    return min(len(old), len(new))
