"""Try everything that needs a GPU within a time limit, and write one file of results.

The host needs torch, Triton and NumPy. All else comes from a folder of wheels, which `--gather` fills on a
machine with a network. This file imports only the standard library, and installs nothing.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
import zipfile
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
PROBLEMS = ROOT / "evolve/problems"
TEST_TOOLS = ("pytest", "pytest-xdist", "hypothesis")
PUBLISHED_TRIMUL = 1028  # K-Search published this time, in microseconds on an H100.
MOST_CLOCK_DIFFERENCE = 0.05  # Our times may differ from those of do_bench by this share.
MOST_GIB = 48  # A task with 8 GiB of input and 8 GiB of output may hold this much of the GPU's memory.
MOST_WARM_SETUP = 0.75  # With the compile cache, a set-up may take this share of the time without it.
GRACE = 8  # An interrupted command has this many seconds to end by itself.
# These read no clock, so they can share the GPU.
UNTIMED = "test_cheat or test_gpu.py or (test_kernel.py and not task_folder) or nanogpt"
ABOUT = """
import json, platform, numpy, torch, triton
versions = {module.__name__: module.__version__ for module in (torch, triton, numpy)}
gpus = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]
print(json.dumps({"python": platform.python_version(), **versions, "os": platform.release(), "gpus": gpus}))
"""


class Failed(Exception):
    pass


class Check:
    """Each part is a method that gives its findings, with "ok" among them."""

    def __init__(self, work: Path, device: str, data: Path | None) -> None:
        self.work, self.device, self.data = work, device, data
        self.deadline, self.interrupted = 0.0, False
        self.gpus = 0  # The part `host` counts them.
        self.environment = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{work / 'site'}"}

    def python(self, *arguments: object) -> tuple[str, str]:
        """Run a command and return what it printed. At the deadline it gets Ctrl-C, and is later killed."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            command = [sys.executable, *map(str, arguments)]
            options = {"cwd": ROOT, "env": self.environment, "start_new_session": True}
            process = subprocess.Popen(command, stdout=out, stderr=errors, **options)
            try:
                process.wait(max(0, self.deadline - GRACE - time.monotonic()))
            except subprocess.TimeoutExpired:
                self.interrupted = True
                os.killpg(process.pid, signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            out.seek(0)
            errors.seek(0)
            return out.read(), errors.read()

    def json(self, *arguments: object) -> dict:
        printed, errors = self.python(*arguments)
        try:
            return json.loads(printed)
        except ValueError:
            raise Failed((printed + errors).strip()[-4000:]) from None

    def evolve(self, *arguments: object, **parameters: object) -> dict:
        sets = [word for name, value in parameters.items() for word in ("--set", f"{name}={value}")]
        return self.json("-m", "evolve", *arguments, *sets, "--json")

    def host(self) -> dict:
        found = self.json("-c", ABOUT)
        if self.device == "cuda" and not found["gpus"]:
            raise Failed("torch finds no GPU here; to try the rest on the CPU, add --device cpu.")
        self.gpus = len(found["gpus"])
        guards = {guard["name"]: guard["ok"] for guard in self.evolve("doctor")["guards"]}
        return {"ok": True, **found, "guards": guards}

    def tests(self) -> dict:
        """Run the tests marked `gpu` or, on a CPU, their CPU versions."""
        return self._pytest(UNTIMED, "-n", min(6, os.cpu_count() or 1))

    def timed_tests(self) -> dict:
        return self._pytest(f"not ({UNTIMED})")

    def _pytest(self, chosen: str, *options: object) -> dict:
        files = [
            path
            for path in sorted(ROOT.glob("tests/test_*.py"))
            if re.search("DEVICES|NEEDS_GPU", path.read_text())
        ]
        which = ["-m", "gpu", "-k", chosen] if self.device == "cuda" else ["-k", f"cpu and ({chosen})"]
        report = self.work / "report.xml"
        report.unlink(missing_ok=True)
        printed = self.python(
            "-m", "pytest", "-p", "no:cacheprovider", f"--junitxml={report}", *which, *options, *files
        )
        if not report.exists():
            raise Failed("".join(printed)[-4000:])
        found: dict = {"passed": 0, "skipped": 0, "failed": {}}
        for case in ElementTree.parse(report).iterfind(".//testcase[@name]"):
            if faults := [*case.findall("failure"), *case.findall("error")]:
                found["failed"][case.get("name")] = (faults[0].text or "")[-3000:]
            else:
                found["passed" if case.find("skipped") is None else "skipped"] += 1
        return {"ok": found["passed"] > 0 and not found["failed"], **found}

    def seed_against_itself(self) -> dict:
        found = self._against_itself("softmax")
        return found | {"ok": found["ok"] and abs(found["score"] - 1) <= 0.02}

    def do_bench(self) -> dict:
        return self._kernel_timing("clock", MOST_CLOCK_DIFFERENCE)

    def memory(self) -> dict:
        return self._kernel_timing("memory", MOST_GIB)

    def _kernel_timing(self, part: str, highest_score: float) -> dict:
        found = self.evolve("check", ROOT / "benchmarks/kernel_timing", part=part, device=self.device)
        return {"ok": found["outcome"] == "scored" and found["score"] <= highest_score, **found}

    def trimul(self) -> dict:
        return self._against_itself("trimul") | {"published_microseconds": PUBLISHED_TRIMUL}

    def _against_itself(self, task: str) -> dict:
        found = self.evolve("check", "kernel", task=task, device=self.device, against="seed")
        return {"ok": found["outcome"] == "scored", **found}

    def kernel(self) -> dict:
        """With no model, the search tunes the exponents of the seed's block size and warps.

        They are bounded: a huge block is slow to compile, and a tiny one to interpret.
        """
        seed = (PROBLEMS / "kernel/seeds/softmax.py").read_text()
        block = (
            r"# EVOLVE-BLOCK-START\n\1_BITS = \2\n# EVOLVE-BLOCK-END\n"
            r"\1 = 2 ** min(max(\1_BITS, \2 - 2), \2 + 3)"
        )
        return self._campaign("kernel", re.sub(r"(?m)^([A-Z]+) = 2\*\*(\d+)$", block, seed), task="softmax")

    def nanogpt(self) -> dict:
        """Score the example script twice. The first run compiles, and the second uses the cache."""
        self.environment["XDG_CACHE_HOME"] = str(self.work / "cache")
        on_gpu = self.device == "cuda"
        parameters = {
            "script": PROBLEMS / "nanogpt/starter/train_gpt.py",
            "device": self.device,
            "processes": min(2, self.gpus) if on_gpu else 2,
            "goal": "bpb",
            "seconds": 10,
        }
        if self.data:
            parameters["data"] = self.data
        cold, warm = (self.evolve("check", "nanogpt", **parameters) for _ in range(2))
        ok = cold["outcome"] == warm["outcome"] == "scored"
        if ok and on_gpu:  # The script compiles nothing on a CPU.
            ok = warm["metrics"]["setup_seconds"] < MOST_WARM_SETUP * cold["metrics"]["setup_seconds"]
        return {"ok": ok, "processes": parameters["processes"], "cold": cold, "warm": warm}

    def _campaign(self, problem: str, seed: str, **parameters: object) -> dict:
        (program := self.work / f"{problem}.py").write_text(seed)
        seconds = max(1, int(0.7 * (self.deadline - time.monotonic())))
        budget = ["--attempts", 12, "--max-time", seconds, "--confirmations", 3, "--concurrency", 2]
        where = ["--program", program, "--out", self.work / problem]
        try:
            found = self.evolve("run", problem, *where, *budget, device=self.device, **parameters)
        except Failed:
            if not (self.interrupted and (self.work / problem).exists()):
                raise
            self.deadline = time.monotonic() + 2 * GRACE  # This lets the results say how far it got.
            found = self.evolve("show", self.work / problem)
        kept = {key: found[key] for key in ("parameters", "attempts", "outcomes", "stop_reason", "gain")}
        for name in ("seed", "best"):
            kept[name] = {key: found[name][key] for key in ("score", "confirmed", "holdout", "feedback")}
        gained = bool(found["gain"]) and found["gain"]["low"] > 0
        return {
            "ok": found["attempts"] > 0 and found["stop_reason"] != "fault",
            "confirmed_gain": gained,
            **kept,
        }


# Each part may take this share of the time that is left for it and those after it.
# The last inherits what the others left, and is the one that few cores slow down most.
SHARES = {
    "host": 5, "do_bench": 6, "seed_against_itself": 4, "trimul": 8, "memory": 5,
    "timed_tests": 11, "kernel": 8, "nanogpt": 11, "tests": 12
}  # fmt: skip


def run(check: Check, names: list[str], seconds: float, results: Path) -> bool:
    started, parts = time.monotonic(), {}
    results.parent.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        begun = time.monotonic()
        left = started + seconds - begun
        check.deadline = begun + left * SHARES[name] / sum(SHARES[later] for later in names[number:])
        check.interrupted = False
        try:
            found = getattr(check, name)()
        except Failed as failure:
            found = {"ok": False, "error": str(failure)}
        ok = found.pop("ok")
        status = "out of time" if check.interrupted else "passed" if ok else "failed"
        parts[name] = {"status": status, "seconds": round(time.monotonic() - begun, 1), **found}
        passed = all(part["status"] == "passed" for part in parts.values()) and len(parts) == len(names)
        whole = {"passed": passed, "device": check.device, "seconds": round(time.monotonic() - started, 1)}
        results.write_text(json.dumps(whole | {"parts": parts}, indent=2) + "\n")
        print(f"{name}: {status} in {parts[name]['seconds']:g} s", flush=True)
        if name == "host" and status == "failed":
            print(found["error"], file=sys.stderr)
            break
    print(f"The results are in {results}.")
    return passed


def gather(wheels: Path, python: str, machine: str) -> None:
    """Download the wheels that the host needs. LiteLLM is not needed, and NumPy must be the host's own."""
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [entry.partition(";")[0] for entry in needed if not entry.startswith("litellm")]
    platforms = [
        f"--platform=manylinux{tag}_{machine}" for tag in ("2014", *(f"_2_{n}" for n in range(17, 35)))
    ]
    options = ["--quiet", "--only-binary=:all:", f"--python-version={python}", "-c", ROOT / "constraints.txt"]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", *options, *platforms, "-d", folder]
        if subprocess.run([*command, *wanted, *TEST_TOOLS]).returncode:
            sys.exit("pip could not download the wheels; its reason is above.")
        wheels.mkdir(parents=True, exist_ok=True)
        for wheel in Path(folder).glob("*.whl"):
            if (name := wheel.name.partition("-")[0]) != "numpy":
                for older in wheels.glob(f"{name}-*.whl"):
                    older.unlink()
                (wheels / wheel.name).write_bytes(wheel.read_bytes())
    print(f"The wheels are in {wheels}; copy that folder to the GPU host with the repository.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--wheels", type=Path, default=ROOT / "build/wheels")
    parser.add_argument("--results", type=Path, default=ROOT / "runs/gpu-check.json")
    parser.add_argument("--seconds", type=float, default=570, help="for all the parts together")
    parser.add_argument("--only", nargs="+", choices=list(SHARES)[1:], help="give these parts all the time")
    parser.add_argument("--data", type=Path, help="a text for nanogpt, in place of a made-up one")
    parser.add_argument("--gather", action="store_true", help="only download the wheels")
    parser.add_argument("--python", default="3.12", help="the host's version, for --gather")
    parser.add_argument("--machine", default="x86_64", help="the host's processor, for --gather")
    options = parser.parse_args()
    if options.gather:
        return gather(options.wheels, options.python, options.machine)
    if not (wheels := sorted(options.wheels.glob("*.whl"))):
        print(f"{options.wheels} holds no wheels, so only installed packages are used.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(Path(work, "site"))
        check = Check(Path(work), options.device, options.data and options.data.absolute())
        names = [name for name in SHARES if name == "host" or name in (options.only or SHARES)]
        sys.exit(not run(check, names, options.seconds, options.results))


if __name__ == "__main__":
    main()
