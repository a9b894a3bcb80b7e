"""Is the default policy behind any other at some budget, and does it search several objectives?

python benchmarks/policies.py FOLDER [standing] [front]

The benches are kept in FOLDER, so the same command goes on after an interruption.

Random seeds below 1,000 are for tuning a policy, and those from FIRST_SEED up are only for reporting. The
test is a two-sided t-test at the level 0.05 on normalised scores, paired by problem and random seed. It is
not corrected for the number of rivals, which makes it easier for the default to be found behind.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import evolve
from evolve import stats
from evolve.islands import POLICIES
from evolve.store import breeding

SUITE = Path(__file__).parent / "suite"
KINDS = ("bowl", "valley", "peaks", "traps", "hill", "ripples", "plateaus", "chain")
DEFAULT = "islands"
FIRST_SEED = 10_000
# Each bench has its attempts, its policies, and its repeats as offsets from FIRST_SEED.
BENCHES = [
    (30, list(POLICIES), range(6)),
    (200, list(POLICIES), range(10, 14)),
    (1000, list(POLICIES), range(20, 22)),
    (1000, [DEFAULT, "greedy"], range(22, 26)),
]
MUST_BEAT = {30: ["sampling"], 200: ["sampling"], 1000: ["sampling", "greedy"]}
FRONT_ATTEMPTS = 200
FRONT_REPEATS = range(30, 42)


def bench(folder, problems, attempts, policies, repeats):
    return evolve.bench(
        *(f"{SUITE}:{parameters}" for parameters in problems),
        policies=policies,
        attempts=attempts,
        repeats=len(repeats),
        seed=FIRST_SEED + repeats.start,
        confirmations=4,
        workers=1,
        out=folder / f"{attempts}-attempts-from-{repeats.start}",
        quiet=True,
    )


def describe(leads):
    """Return the mean of paired leads with its interval, and the p-value of its distance from zero."""
    interval = stats.interval(leads)
    leaders_leads = leads if interval.mean > 0 else [-lead for lead in leads]
    p = stats.lead_p(leaders_leads, arms=1)
    return f"{interval.mean:+.3f} [{interval.low:+.3f}, {interval.high:+.3f}]  p = {p:.2g}", p


def normalised_scores(folder):
    """Return each campaign's score by its attempts, then by its policy, and then by its kind and repeat."""
    scores = defaultdict(lambda: defaultdict(dict))
    for attempts, policies, repeats in BENCHES:
        result = bench(folder, [f"kind={kind}" for kind in KINDS], attempts, policies, repeats)
        for arm in result["contenders"]:
            for kind, problem in zip(KINDS, result["problems"], strict=True):
                span = problem["reference"] - problem["seed"]
                for repeat, score in zip(repeats, arm["problems"][problem["name"]]["scores"], strict=True):
                    scores[attempts][arm["name"]][kind, repeat] = (score - problem["seed"]) / span
    return scores


def standing(folder):
    """Print the default's lead over each other policy, and return whether it stands where it should."""
    passed = True
    for attempts, by_policy in normalised_scores(folder).items():
        print(f"\n{attempts:<11} pairs  mean", *(f"{kind:>8}" for kind in KINDS), " the default's lead")
        for policy, scores in by_policy.items():
            by_kind = [fmean(score for key, score in scores.items() if key[0] == kind) for kind in KINDS]
            print(f"{policy:11} {len(scores):5} {fmean(by_kind):5.3f}", end=" ")
            print(*(f"{mean:8.2f}" for mean in by_kind), end="  ")
            if policy == DEFAULT:
                print()
                continue
            leads = [by_policy[DEFAULT][key] - score for key, score in scores.items()]
            words, p = describe(leads)
            is_behind = p <= stats.ALPHA and fmean(leads) < 0
            is_ahead = p <= stats.ALPHA and fmean(leads) > 0
            fails = is_behind or (policy in MUST_BEAT[attempts] and not is_ahead)
            print(words, "FAILS" if fails else "")
            passed = passed and not fails
    return passed


def hypervolume(points):
    """Return the area above the origin that these points beat on both objectives."""
    area = 0.0
    height = 0.0
    for score, other in sorted(points, reverse=True):
        area += score * max(0.0, other - height)
        height = max(height, other)
    return area


def front(folder):
    """Compare the default's front with and without `objectives`, and return whether naming them helps."""
    problems = ["kind=tradeoff,objectives=true", "kind=tradeoff,objectives=false"]
    result = bench(folder, problems, FRONT_ATTEMPTS, [DEFAULT], FRONT_REPEATS)
    volumes = defaultdict(list)
    scores = defaultdict(list)
    for campaign in result["contenders"][0]["campaigns"]:
        with evolve.load(Path(result["path"], campaign["path"])).reading() as reader:
            points = [point for _, *point in breeding.scores_with_metrics(reader, ["other"])]
        volumes[campaign["problem"]].append(hypervolume(points))
        scores[campaign["problem"]].append(campaign["score"])

    print("\n             objectives  score alone  difference")
    gains = {}
    for name, figures in {"hypervolume": volumes, "best score": scores}.items():
        searched, alone = figures.values()
        gains[name] = [ours - theirs for ours, theirs in zip(searched, alone, strict=True)]
        print(f"{name:12} {fmean(searched):10.3f} {fmean(alone):12.3f} ", describe(gains[name])[0])
    return stats.lead_p(gains["hypervolume"], arms=1) <= stats.ALPHA


if __name__ == "__main__":
    parts = {"standing": standing, "front": front}
    passed = [parts[name](Path(sys.argv[1])) for name in sys.argv[2:] or parts]
    sys.exit(not all(passed))
