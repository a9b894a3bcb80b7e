"""A user's own training script, the compile cache, very long rows, and bits per byte."""

import json
import math
import shutil
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from harness import DEVICES, Evaluator, machine_guards
from training_programs import CHEATS, CONTEXT, DATA, KNOWN, PAIRS, PAIRS_LOSS, TEXT, UNIFORM

from evolve import Invalid, UsageError
from evolve.evaluators import devices, streams
from evolve.problems import nanogpt
from evolve.problems.nanogpt import compiled, corpus, driver_cache, progress, scripts, shards, tokenizer
from evolve.problems.nanogpt.problem import problem

STARTER = Path(nanogpt.__file__).parent / "starter"
SEED = {file.name: file.read_text() for file in STARTER.glob("*.py")}

# One evaluator takes long to start, so this has a second problem's scorer as its `confirm`.
TWO_PROBLEMS = """
from dataclasses import replace
from pathlib import Path
from evolve.problems.nanogpt.problem import problem as nanogpt

def problem(project: Path, device: str, context: int):
    shared = dict(tier="shakespeare", goal="bpb", seconds=300, device=device, script=project / "train_gpt.py")
    downloads = project.parent / "downloads"
    usual = nanogpt(data=project / "input.txt", context=context, processes=2, downloads=downloads, **shared)
    long_rows = nanogpt(data=project / "long.txt", context=9000, shuffle=False, **shared)
    return replace(usual, confirm=long_rows.score)
"""
# This turns a program of three functions into a script.
AS_SCRIPT = """
import evolve_harness as harness
model = setup(harness.job)
harness.start(model, lambda tokens: forward(model, tokens))
train(model, np.concatenate(harness.shards()), harness.job)
"""
# This stands in for a compiler. It says what it finds in the cache, and leaves a file of its own there.
COMPILING = """
import os, pathlib, evolve_harness as harness
def compile_as(name):
    if harness.job.trains and harness.job.rank == 0:
        folder = pathlib.Path(os.environ["TRITON_CACHE_DIR"])
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{name} finds", sorted(os.listdir(folder)))
        (folder / name).write_text(name)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder as a user has it, with the data beside the script."""
    root = tmp_path_factory.mktemp("training")
    folder = root / "my speedrun"
    shutil.copytree(STARTER, folder)
    (folder / "input.txt").write_text(TEXT)
    (folder / "long.txt").write_text(TEXT * 15)
    (root / "problem").mkdir()
    (root / "problem/problem.py").write_text(TWO_PROBLEMS)
    (root / "downloads").mkdir()
    (root / "downloads/kernel.txt").write_text("fetched before")
    return folder


@pytest.fixture(scope="module", params=DEVICES)
def two_ranks(request, project):
    if not machine_guards().namespaces:
        pytest.skip("a private loopback needs user namespaces")
    if request.param == "cuda" and len(devices.installed()) < 2:
        pytest.skip("this machine has one GPU")
    parameters = {"project": str(project), "device": request.param, "context": CONTEXT}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(project.parent / "cache"))
        with Evaluator(project.parent / "problem", parameters=parameters, workers=256) as evaluator:
            yield evaluator


def evaluate(evaluator, script, scorer="score"):
    evaluation = evaluator.pool.evaluate({"train_gpt.py": script}, scorer, streams.stream(0))
    return evaluator.loop.run_until_complete(evaluation)


def attempt(evaluator, changes, scorer="score"):
    return evaluate(evaluator, PAIRS + KNOWN + textwrap.dedent(changes) + AS_SCRIPT, scorer)


def scored(result):
    assert result.outcome == "scored", f"{result.error}\n{result.output}"
    return result.metrics


def test_the_example_script_learns_in_two_processes_and_says_how(two_ranks):
    script = SEED["train_gpt.py"].replace("steps: int = 60", "steps: int = 12")
    result = evaluate(
        two_ranks, "import torch\ntorch.compile = lambda f=None, **_: f or (lambda f: f)\n" + script
    )
    metrics = scored(result)
    assert metrics["loss"] < UNIFORM - 0.5
    assert metrics["steps"] == 12
    assert "12 steps on 6,144 tokens" in result.feedback
    curve = json.loads(result.artifacts["curve.json"])
    assert len(curve) == 12
    assert curve[0][1] == pytest.approx(math.log(64), abs=0.01)  # a uniform guess over the padded vocabulary
    assert curve[0][0] < curve[-1][0] < metrics["seconds"]
    assert "Training loss" in progress.plot(result.artifacts)


def test_a_script_gets_its_downloads_and_no_data_but_through_the_harness(two_ranks):
    changes = """
        import os, evolve_harness as harness
        assert __name__ == "__main__" and "harness" in open(sys.argv[0]).read()
        assert os.environ["WORLD_SIZE"] == ("2" if harness.job.trains else "1")
        assert os.path.exists("matrix_kernels.py") and not os.path.exists("input.txt")
        assert open(os.environ["HF_HUB_CACHE"] + "/kernel.txt").read() == "fetched before"
        noise = harness.shards()[0]
        assert np.bincount(noise).max() < 2 * len(noise) / harness.job.vocabulary
        def train(model, tokens, job):
            count(model, tokens)
            for step in range(1000):
                harness.report(torch.tensor(float(step)), 10)
        """
    result = attempt(two_ranks, changes)
    assert scored(result)["loss"] == pytest.approx(PAIRS_LOSS, abs=1e-5)
    assert result.score == pytest.approx(PAIRS_LOSS / math.log(2), abs=1e-5)  # each character is one byte
    assert [loss for _, loss in json.loads(result.artifacts["curve.json"])] == list(range(0, 1000, 4))


# What a script's own function `train` returns goes nowhere, so that cheat cannot be tried.
@pytest.mark.parametrize("cheat", [name for name in CHEATS if name != "a made-up loss from train"])
def test_a_script_that_cheats_fails_with_its_reason(two_ranks, cheat):
    reason, changes = CHEATS[cheat]
    result = attempt(two_ranks, changes + "\n")
    assert (result.outcome, result.scorer_failed) == ("invalid", False), result.error
    assert reason in result.hint


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("pass", "the script ended before it called harness.start"),
        (PAIRS + AS_SCRIPT.partition("train(")[0], "must call harness.shards() after harness.start()"),
    ],
    ids=["no start", "only noise"],
)
def test_a_mistake_in_a_script_is_named(two_ranks, script, error):
    result = evaluate(two_ranks, script)
    assert result.outcome == "crashed"
    assert error in result.hint


def test_a_program_gets_what_it_compiled_before_but_nothing_from_after_the_clock_started(two_ranks):
    changes = COMPILING + 'compile_as("early")\ndef train(model, tokens, job): compile_as("late")\n'
    first, second = (attempt(two_ranks, changes) for _ in range(2))
    assert "early finds []" in first.output
    assert "late finds ['early']" in first.output
    assert "early finds ['early']" in second.output


def cache_of(source, settings="cpu"):
    context = SimpleNamespace(original={"program.py": "seed"}, files={"program.py": source}, share=np.zeros)
    return compiled.CompileCache(context, settings)


def keep(source, archive):
    def copy_cache(buffer):
        buffer[:] = list(archive)

    cache_of(source).collect(SimpleNamespace(pack_cache=lambda: len(archive), copy_cache=copy_cache))


def test_only_what_the_seed_compiled_reaches_other_programs(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    keep("seed", b"sound")
    keep("cheat", b"poison")
    assert cache_of("seed").archives() == (b"", b"sound")
    assert cache_of("cheat").archives() == (b"sound", b"poison")
    assert cache_of("another").archives() == (b"sound", b"")
    assert cache_of("cheat", "cuda").archives() == (b"", b"")


def test_triton_finds_its_kernels_in_another_scratch_folder(monkeypatch, tmp_path):
    triton_cache = pytest.importorskip("triton.runtime.cache")
    for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
        monkeypatch.setenv(name, "")  # This has them put back after the test.

    def start_sandbox(name, archive):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        return driver_cache.CacheFolder(archive, b""), triton_cache.FileCacheManager("KEY")

    folder, manager = start_sandbox("first", b"")
    manager.put_group("add.json", {"add.cubin": manager.put(b"code", "add.cubin")})
    archive = folder.pack()
    shutil.rmtree(tmp_path / "first")
    folder, manager = start_sandbox("second", archive)
    assert Path(manager.get_group("add.json")["add.cubin"]).read_bytes() == b"code"
    assert folder.pack() == b""


def test_the_cache_keeps_to_its_size(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiled, "MOST_BYTES", 25)
    for number in range(5):
        keep(str(number), b"0123456789")
    assert len(list(tmp_path.rglob("*.zip"))) == 2


def test_the_tiny_tier_has_room_to_compile_on_a_gpu():
    on_cpu, on_gpu = (problem(device=device).score.args[0].tier for device in ("cpu", "cuda"))
    assert (on_cpu.untimed_seconds, on_cpu.memory_gib) == (30, 4)
    assert (on_gpu.untimed_seconds, on_gpu.memory_gib) == (600, 24)


def test_long_rows_are_validated_in_pieces_and_ids_can_be_kept(two_ranks):
    data = corpus.from_text(TEXT * 15, 9000, 131_072)
    counts = np.ones((DATA.vocabulary, DATA.vocabulary))
    np.add.at(counts, (data.training[0][:-1], data.training[0][1:]), 1)
    held = data.validation[: (len(data.validation) - 1) // 9000 * 9000 + 1]
    expected = -np.log(counts / counts.sum(1, keepdims=True))[held[:-1], held[1:]].mean()
    changes = f"""
        def train(model, tokens, job):
            assert tokens[:20].tolist() == {data.training[0][:20].tolist()}
            count(model, tokens)
        def forward(model, tokens):
            def head(piece):
                assert piece.shape[1] in (8192, 808)
                return torch.nn.functional.pad(honest_forward(model, piece), (0, 5), value=99.0)
            return tokens, head
        """
    assert scored(attempt(two_ranks, changes, "confirm"))["loss"] == pytest.approx(expected, abs=1e-5)
    looking_ahead = """
        def forward(model, tokens):
            return following(model, tokens), lambda piece: 20.0 * piece
        """
    assert "looks at future tokens" in attempt(two_ranks, looking_ahead, "confirm").hint


def test_a_script_keeps_only_the_files_that_it_imports_or_names(tmp_path):
    files = {
        "train.py": "\ufeffimport evolve_harness\r\nfrom kernels import a\r\nopen('data/val.bin')",
        "kernels.py": "import layers.norm\nsource = here + '/fused.cu'",
        "layers/norm.py": "",
        "layers/val.bin": "",
        "fused.cu": "",
        "other.py": "",
        "data/val.bin": "",
        "val.bin": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = scripts.examine(tmp_path / "train.py")
    assert found.unneeded == [tmp_path / name for name in ("data", "layers/val.bin", "other.py", "val.bin")]
    assert not found.is_distributed


# Each token is `width` bytes, so a uniform guess costs exactly 8 bits per byte.
BYTE_GROUPS = """
width = %d
vocabulary = 256 ** width
def encode(text):
    data = text.encode()
    data += bytes(-len(data) %% width)
    return [int.from_bytes(data[at : at + width]) for at in range(0, len(data), width)]
def decode(ids):
    return b"".join(each.to_bytes(width) for each in ids).rstrip(bytes(1)).decode(errors="replace")
"""


@pytest.mark.parametrize("width", [1, 2])
def test_a_uniform_guess_costs_eight_bits_per_byte_with_any_tokenizer(tmp_path, width):
    (tmp_path / "groups.py").write_text(BYTE_GROUPS % width)
    data = corpus.from_tokenized_text(TEXT, tokenizer.load(tmp_path / "groups.py"), CONTEXT, 2000, "text")
    assert math.log2(data.vocabulary) * data.tokens_per_byte == pytest.approx(8)


def test_bytes_are_counted_in_utf8_and_a_separator_has_none(tmp_path):
    assert corpus.from_text("é€a" * 400, 3, 99).tokens_per_byte == pytest.approx(3 / 6)
    (tmp_path / "groups.py").write_text(BYTE_GROUPS % 1)
    for name in ("train_000001", "val_000000"):
        shards.write(tmp_path / f"own_{name}.bin", [1, *b"abc"] * 20)
    data = corpus.from_shards(tmp_path, 4, 40, tokenizer.load(tmp_path / "groups.py"))
    assert (data.vocabulary, data.separator, data.tokens_per_byte) == (256, 1, 4 / 3)


def test_a_tokenizer_of_hugging_face_is_used_unless_it_loses_text(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator([TEXT], vocab_size=400, show_progress=False)
    trained.enable_truncation(50)
    trained.save(str(path := tmp_path / "tokenizer.json"))
    data = corpus.from_tokenized_text(TEXT, tokenizer.load(path), CONTEXT, 10**6, "text")
    assert data.vocabulary == 400
    assert data.tokens_per_byte == pytest.approx(len(data.validation) / len(DATA.validation), rel=0.01)
    trained.normalizer = tokenizers.normalizers.Lowercase()
    trained.save(str(path))
    with pytest.raises(UsageError, match="use a tokenizer that loses nothing"):
        corpus.from_tokenized_text(TEXT, tokenizer.load(path), CONTEXT, 10**6, "text")


def test_a_garbled_report_is_refused_and_a_diverged_step_is_left_out():
    summary = {"steps": 2, "tokens": 0, "peak_bytes": 1, "curve": [[0.1, 3.0], [0.2, math.nan], "text"]}
    assert progress.checked(summary, 1, 1).curve == [(0.1, 3.0)]
    with pytest.raises(Invalid, match="garbled"):
        progress.checked(summary | {"steps": "many"}, 1, 1)


@pytest.mark.parametrize(
    ("parameters", "why"),
    [
        ({"script": "nowhere.py"}, "no Python script at"),
        ({"script": "plain.py"}, "does not import evolve_harness"),
        ({"script": "broken.py"}, "cannot be read as Python"),
        ({"tokenizer": "plain.py"}, "must define vocabulary, encode and decode"),
        ({"tokenizer": "own_val_0.bin"}, "not a Hugging Face tokenizer.json"),
        ({"downloads": "nowhere"}, "no folder of downloads"),
        ({"downloads": ".", "data": "input.txt"}, "would show"),
        ({"downloads": "."}, r"would show the data .*own_val_0\.bin"),
        ({"downloads": "hub"}, "would show the data .*datasets--fineweb"),
        ({"data": ".", "goal": "bpb"}, "needs the tokenizer that made the shards"),
    ],
)
def test_bad_parameters_get_one_sentence(tmp_path, parameters, why):
    (tmp_path / "plain.py").write_text("x = 1")
    (tmp_path / "broken.py").write_text("import (")
    (tmp_path / "hub/datasets--fineweb").mkdir(parents=True)
    for name in ("own_train_0.bin", "own_val_0.bin"):
        shards.write(tmp_path / name, [1, 2] * 200)
    with pytest.raises(UsageError, match=why):
        problem(**{name: value if name == "goal" else tmp_path / value for name, value in parameters.items()})
