"""Find the fastest way that PyTorch has to run a task, while no candidate is running."""

from dataclasses import dataclass, field

from evolve import Context, Crashed
from evolve.problems.kernel.reference import Case
from evolve.problems.kernel.runner import Buffers, CallKind, Rules, Runner
from evolve.problems.kernel.timing import median_seconds

# A style is one way to run the reference. These are tried on each device.
STYLES = {"cuda": ("eager", "tf32", "compiled"), "cpu": ("eager",)}
WARM_UPS = 2
TRIALS = 9


@dataclass
class Baseline:
    """What is known of the reference's speed in each style.

    It lasts as long as the scorer's process. The styles are therefore compared only once, and later
    evaluations time only the fastest.
    """

    # The seconds that a call takes, by a case's source and then by style.
    times: dict[str, dict[str, float]] = field(default_factory=dict)
    # The last line of the error of each style that crashed.
    failures: dict[str, str] = field(default_factory=dict)
    # The cache of torch.compile. Only the reference's process writes or reads it.
    compiler_cache: bytes | None = None

    def start(self, context: Context) -> Runner:
        """Start the reference in a process of its own, and give it what earlier ones have compiled."""
        runner = Runner(context, None, "native", Rules())
        if self.compiler_cache:
            runner.ask("load_compiled", self.compiler_cache)
        return runner

    def time_styles(self, runner: Runner, case: Case) -> None:
        """Time the reference on a case in every style, and remember the times."""
        buffers = Buffers(runner.context, case)
        times = {}
        for style in STYLES[case.device]:
            try:
                runner.bind(buffers, style)
                samples = [runner.call(case.draw(), CallKind.TIMED).sample for _ in range(WARM_UPS + TRIALS)]
                times[style] = median_seconds(samples[WARM_UPS:])
            except Crashed as error:
                if style == "eager":
                    raise RuntimeError(f"the reference fails in its own process: {error}") from None
                self.failures[style] = str(error).splitlines()[-1]
        del buffers  # This leaves the runner as their only holder, so that releasing it frees them.
        runner.release()
        self.times[case.source] = times
        fastest_style, _ = self.fastest(case)
        if fastest_style == "compiled":
            self.compiler_cache = runner.ask("save_compiled")

    def fastest(self, case: Case) -> tuple[str, float]:
        """Return the fastest style for a case that has been timed, and its seconds."""
        times = self.times[case.source]
        style = min(times, key=lambda style: times[style])
        return style, times[style]
