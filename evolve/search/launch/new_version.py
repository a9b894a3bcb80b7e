"""Begin a new version of a campaign's scorer, for `evolve resume --rescore`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

from evolve.analysis import pareto
from evolve.core.errors import Fault, UsageError
from evolve.core.records import SEED, CallPurpose, IslandEvent
from evolve.core.settings import Settings, flag
from evolve.core.text import check_no_secret
from evolve.evaluators import noise
from evolve.evaluators.pool import Pool
from evolve.models import Model, require_hidden
from evolve.search import seeds
from evolve.search.asking import ScorerModels
from evolve.search.budget import Budget
from evolve.search.checking import Checker
from evolve.search.control import Control, Stopping
from evolve.search.launch import shown
from evolve.search.launch.new import store_checks
from evolve.search.progress import Progress
from evolve.search.spending.ledger import Ledger
from evolve.search.spending.receipts import SeedReceipts
from evolve.search.spending.restoring import restore
from evolve.search.steering import standing
from evolve.store import Store, breeding, steering, task_replies, versions


@dataclass(frozen=True)
class NewVersion:
    """A scorer that has scored the seed, and so may take the place of the stored one."""

    reason: str
    seed: Checker
    receipts: SeedReceipts

    def store_in(self, store: Store, settings: Settings) -> None:
        """Set the old scores aside, empty the islands, and plan which programs are to be scored again."""
        members = list(store.members())
        leaders = [program for program, _ in reversed(store.all_leaders())]
        wanted = max(len({program for _, program in members}), standing.places(store))
        programs = [*breeding.seeds(store), *leaders, *pareto.whole_front(store)]
        with store.writing():
            standing.plan_rescoring(store, programs, members, wanted)
            store.add_events(None, [IslandEvent("evict", island, program) for island, program in members])
            shown.remember(store, shown.in_campaign(store, self.seed.spec))
            versions.begin(store, self.reason)
            task_replies.set_aside(store, self.receipts.last_outdated)
            store.mark_used(self.receipts.calls())
            store.set_facts(spec=asdict(self.seed.spec))
            store_checks(store, SEED, self.seed, settings)
            store.add_leader(SEED, store.counted_attempts())
            steering.mark_upheaval(store)


async def try_on_seed(
    store: Store,
    pool: Pool,
    settings: Settings,
    models: Sequence[Model],
    control: Control,
    *,
    reason: str,
    keeps_replies: bool,
) -> NewVersion:
    """Score the campaign's seed with this pool. If that fails, the campaign gains only the calls it made.

    If `keeps_replies` is true, the task model's stored replies serve the new version too.
    """
    say = control.display.say
    control.display.progress.phase = "scoring the seed again"
    bundle = store.program(SEED).bundle
    spec = seeds.as_seed(pool.spec, bundle)
    shown.in_campaign(store, spec)  # A spoilt holdout is refused before any money is spent.
    for name, text in spec.reference.items():
        check_no_secret(text, f"The file {name}")
    require_hidden(models, pool.secret_paths, settings.confine)

    ledger = Ledger(settings.max_cost, Progress())
    restore(ledger, store, models)
    budget = Budget(settings, spec, models, ledger, Stopping())
    if setting := budget.lacking_room_for(noise.MEASUREMENTS_TO_SETTLE):
        raise UsageError(f"{flag(setting)} has no room to score the programs again; give a higher one.")
    # The seed's calls are priced by the dearest so far, and the search's proposals say nothing of them.
    ledger.progress.dearest_call = 0.0

    outdates_replies = settings.task_model and not keeps_replies
    receipts = SeedReceipts(store, task_replies.last_call_before_try(store) if outdates_replies else 0)
    scorer_models = ScorerModels(settings, models, ledger, say)
    checker = Checker(pool, spec, settings.seed, scorer_models, receipts, bundle=bundle)
    try:
        warning = await checker.check_seed()
    except UsageError:
        raise
    except Fault as fault:
        # What a model said may be the cause. So the next try asks the judge again, and the task model too
        # unless it keeps that model's replies.
        store.mark_used(receipts.calls(CallPurpose.JUDGE))
        store.drop_facts("last_call")
        but = ", but the calls count against --max-cost" if checker.calls else ""
        raise Fault(
            f"{fault}\nThe campaign is as it was{but}. It keeps its own seed, so if that has to change too, "
            f"use `evolve run PROBLEM --population {store.folder}`."
        ) from None
    for line in filter(None, [*spec.notes, warning]):
        say(line)
    return NewVersion(reason, checker, receipts)
