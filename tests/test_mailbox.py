"""Short calls go through shared memory, with the same results and the same guards as through the socket."""

import textwrap

import pytest
from harness import IMPORTS, Evaluator, answer, without, write_problem

from evolve.evaluators import mailbox

pytestmark = pytest.mark.skipif(not mailbox.is_usable(), reason="this machine has no mailboxes")

# Each test sends its own scorer. On a busy machine the mailbox would mostly rest, so here it never does.
PROBLEM = """
    from evolve import Limits
    from evolve.evaluators.candidate import process_of

    def score(candidate, rng, context):
        schedule = process_of(candidate)._schedule
        schedule.rests_until = 0
        schedule.note_miss = lambda call: None
        scope = dict(globals(), candidate=candidate, context=context, schedule=schedule, rng=rng)
        exec(context.files["scorer.py"], scope)
        return {"score": 1, "feedback": repr(scope["scorer"]())}

    limits = Limits(output=2**18, depth=5)
    problem = Problem("", seed="seed.py", score=score, limits=limits, stages=[Stage(score, timeout=0.5)])
"""
SEED = """
import gc, random

def box(): return next(each for each in gc.get_objects() if type(each).__name__ == "Mailbox")
def memory(): return memoryview(box()._our_message.obj).cast("B")
def posted(): return box()._posted // 2**16
def echo(value): return value
def text(length): return "x" * length
def nap(seconds): time.sleep(seconds)
def shout(length): print("x" * length)
def fail(): raise ValueError("no good")
def die(): os._exit(3)
def total(array): return array.sum()
def sightings(): return seen

seen = []
def spy(text):
    time.sleep(0.02)
    seen.append(b"secret".upper() in bytes(memory()))

def fork():
    child = os.fork()
    if child:
        os.waitpid(child, 0)
    return bool(child)

def scribble(seed):
    random.seed(seed)
    for _ in range(random.choice([1, 3, 1000])):
        place = random.choice([0, 2**13, 2**13, 2**13 + 8, random.randrange(2**14 - 8)])
        memory()[place : place + 8] = random.randbytes(8)
    box()._ring()
    time.sleep(0.002)

def overwrite(garbage):
    memory()[:] = garbage * 2**11
    box()._ring()
    time.sleep(5)

def forge(message):
    box().post_and_watch(message)
    time.sleep(5)

class Counter:
    count = 0
    def add(self, step):
        self.count += step
        return self.count
"""


@pytest.fixture(scope="module", params=["full", "fallback"])
def run(request, tmp_path_factory):
    folder = write_problem(tmp_path_factory.mktemp("mailbox"), PROBLEM)
    (folder / "seed.py").write_text(SEED)

    def run(scorer, name="score"):
        files = {
            "program.py": IMPORTS + SEED,
            "scorer.py": "def scorer():\n" + textwrap.indent(textwrap.dedent(scorer), "    "),
        }
        return evaluator.loop.run_until_complete(evaluator.pool.evaluate(files, name, [1, 2, 3]))

    with Evaluator(folder, without(request.param)) as evaluator:
        yield run


def test_functions_and_methods_both_use_the_mailbox(run):
    scorer = """
        counter = candidate.Counter()
        before = candidate.posted()
        sums = [counter.add(candidate.echo(step)) for step in range(50)]
        return sums[-1], candidate.posted() - before
    """
    assert answer(run(scorer)) == (1225, 102)  # One of them looked up the method.


def test_answers_stay_in_step_through_any_mix_of_calls(run):
    scorer = f"""
        shared = context.share(4, "int64")
        for step in range(250):
            length = {mailbox.CAPACITY} + int(rng.integers(-30, 10))
            match rng.integers(9):
                case 0: assert candidate.echo("y" * length) == "y" * length
                case 1: assert candidate.text(length) == "x" * length
                case 2: assert candidate.nap(rng.uniform(0, 3e-4)) is None
                case 3: time.sleep(rng.uniform(0, 3e-4))
                case 4: assert candidate.Counter().add(step) == step
                case 5: schedule.rests_until = rng.choice([0, 0, 10**9])
                case 6:
                    shared = context.share(4, "int64") if step % 2 else shared
                    shared[:] = step
                    assert candidate.total(shared) == 4 * step
                case 7:
                    try:
                        return candidate.fail()
                    except Crashed as error:
                        assert "no good" in str(error)
            assert candidate.echo(step) == step
        return candidate.fork(), candidate.echo(7)
    """
    assert answer(run(scorer)) == (True, 7)


def test_values_keep_their_types(run):
    scorer = r"""
        values = [None, True, -2**70, 0.5, "\ud800", b"\xc7\x00", (1, [2]), {1: 2}, np.arange(3), np.True_]
        values += [np.int64(-2**63), np.float64("nan"), np.float32(0.1), np.uint64(2**64 - 1), 0xC700]
        values += [False, 0, -1, 2**63 - 1, 2**63, -2**63, 1.0, -0.0, float("nan"), float("-inf"), b""]
        return [repr(value) for value in values if repr(candidate.echo(value)) != repr(value)]
    """
    assert answer(run(scorer)) == []


def test_an_input_stays_out_of_the_memory_until_the_last_call_is_answered(run):
    scorer = """
        candidate.spy("")
        candidate.spy("secret".upper())
        return candidate.sightings()
    """
    assert answer(run(scorer)) == [False, True]


def test_garbage_in_the_mailbox_harms_only_the_candidate(run):
    for garbage in (b"\xff" * 8, (2**16 * 2 + mailbox.SIZE).to_bytes(8, "little")):
        evaluation = run(f"candidate.overwrite({garbage!r})")
        assert evaluation.outcome == "crashed" and "wrote to its connection" in evaluation.error
    for seed in range(12):
        evaluation = run(f"candidate.scribble({seed})\nreturn candidate.echo(1)", "stage 1")
        assert evaluation.outcome in ("crashed", "scored", "timeout") and not evaluation.scorer_failed
    assert answer(run("return candidate.echo(1)")) == 1


def test_a_number_in_place_of_a_list_of_results_is_refused(run):
    evaluation = run("return candidate.forge.map([(7,)])")
    assert evaluation.outcome == "crashed" and "wrote to its connection" in evaluation.error


@pytest.mark.parametrize(
    ("message", "error"),
    [
        (b"", "damaged"),
        (b"\xdd\xff\xff\xff\xff", "damaged"),
        (b"\x92\xa5value\xd4\x05\x00", "damaged"),
        (b"\x91\x01", "wrote to its connection"),
        (b"\x92\xa5value" + b"\x91" * 7 + b"\x00", "depth limit of 5"),
    ],
)
def test_a_forged_answer_is_refused(run, message, error):
    evaluation = run(f"return candidate.forge({message!r})")
    assert evaluation.outcome == "crashed" and error in evaluation.error


@pytest.mark.parametrize(
    ("scorer", "name", "outcome", "error"),
    [
        ("candidate.die()", "score", "crashed", "status 3"),
        ("candidate.nap(9)", "stage 1", "timeout", "time limit"),
        ("for _ in range(200): candidate.shout(5000)", "score", "crashed", "output limit"),
    ],
)
def test_the_limits_hold(run, scorer, name, outcome, error):
    evaluation = run(scorer, name)
    assert evaluation.outcome == outcome and error in evaluation.error


def used_share(is_miss, calls=100_000):
    """Return the share of the calls that a schedule sends by the mailbox."""
    schedule = mailbox.Schedule()
    used = 0
    for call in range(calls):
        if call >= schedule.rests_until:
            used += 1
            if is_miss(call):
                schedule.note_miss(call)
    return used / calls


def test_the_mailbox_is_used_only_while_it_pays():
    assert used_share(lambda call: True) < 0.001
    assert used_share(lambda call: call % 10 == 0) < 0.01
    assert used_share(lambda call: call % 500 < 2) > 0.99
    assert used_share(lambda call: call < 50_000) > 0.4
