"""Keep the replies to a scorer in case it must run again, as when its process or its node is lost."""

from collections.abc import Sequence
from typing import NamedTuple

from evolve.core.records import Asker, CallPurpose, Prompt


class _Exchange(NamedTuple):
    """Some prompts that were put to a model together, and its replies."""

    role: CallPurpose
    prompts: list[Prompt]
    replies: list[str]


class ReplayingAsker:
    """An asker that gives a later run of one evaluation the replies that an earlier run paid for."""

    def __init__(self, asker: Asker) -> None:
        self._asker = asker
        self._paid_for: list[_Exchange] = []
        self._unused: list[_Exchange] = []

    def begin_run(self) -> None:
        """Make each reply so far available once to the run that begins now."""
        self._unused = list(self._paid_for)

    async def __call__(self, role: CallPurpose, prompts: Sequence[Prompt]) -> list[str]:
        """Return an earlier run's replies to these prompts if there are any, and otherwise ask the model."""
        for index, exchange in enumerate(self._unused):
            if exchange.role is role and exchange.prompts == list(prompts):
                del self._unused[index]
                return exchange.replies
        replies = await self._asker(role, prompts)
        self._paid_for.append(_Exchange(role, list(prompts), replies))
        return replies
