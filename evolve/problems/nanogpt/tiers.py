"""The three sizes of the problem."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Tier:
    """One size of the problem, with the defaults of its parameters.

    Attributes:
        context: The number of tokens in a row.
        most_validated: The most predictions that are validated.
        goal: What is minimised unless the user chooses: "loss" or "time".
        target: The loss to reach on the tier's own data.
        loss_goal_seconds: The time for training if the goal is the loss.
        time_goal_seconds: The most time for training in one process if the goal is the time.
        untimed_seconds: The most time for each step that is off the clock, such as set-up with its compiling.
        memory_gib: The memory of each process, beside the training tokens.
        threads: The threads of each process. If this is None, the processes share the worker's.
    """

    name: str
    context: int
    most_validated: int
    goal: str
    target: float | None
    loss_goal_seconds: float
    time_goal_seconds: float
    untimed_seconds: float
    memory_gib: int
    threads: int | None = None


TINY = Tier(
    name="tiny",
    context=32,
    most_validated=16_384,
    goal="loss",
    target=1.3,
    loss_goal_seconds=1.5,
    time_goal_seconds=10,
    untimed_seconds=30,
    memory_gib=4,
    threads=1,
)
SHAKESPEARE = Tier(
    name="shakespeare",
    context=256,
    most_validated=131_072,
    goal="loss",
    target=None,
    loss_goal_seconds=60,
    time_goal_seconds=180,
    untimed_seconds=600,
    memory_gib=24,
)
SPEEDRUN = Tier(
    name="speedrun",
    context=1024,
    most_validated=10_485_760,
    goal="time",
    target=3.28,
    loss_goal_seconds=600,
    time_goal_seconds=14_400,
    untimed_seconds=1800,
    memory_gib=32,
)
TIERS = {tier.name: tier for tier in (TINY, SHAKESPEARE, SPEEDRUN)}


def with_room_for_a_gpu(tier: Tier) -> Tier:
    """Return a tier with the time and the memory that CUDA and torch.compile need, even for a tiny model."""
    return replace(
        tier,
        untimed_seconds=max(tier.untimed_seconds, SHAKESPEARE.untimed_seconds),
        memory_gib=max(tier.memory_gib, SHAKESPEARE.memory_gib),
    )
