"""A substitute for the module `shinka.core.wrap_eval`. Its names and parameters are ShinkaEvolve's."""

import importlib.util
import json
import math
import pickle
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

Metrics = dict[str, Any]


def load_program(program_path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("program", program_path)
    if not spec or not spec.loader:
        raise ImportError(f"{program_path} is not a Python program")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def save_json_results(results_dir: str, metrics: Metrics, correct: bool, error: str | None = None) -> None:
    Path(results_dir).mkdir(parents=True, exist_ok=True)
    Path(results_dir, "correct.json").write_text(json.dumps({"correct": correct, "error": error}))
    Path(results_dir, "metrics.json").write_text(json.dumps(metrics))


def run_shinka_eval(
    program_path: str,
    results_dir: str,
    experiment_fn_name: str,
    num_runs: int,
    get_experiment_kwargs: Callable[[int], dict[str, Any]] | None = None,
    aggregate_metrics_fn: Callable[[list[Any]], Metrics] | None = None,
    validate_fn: Callable[[Any], tuple[bool, str | None]] | None = None,
    plotting_fn: object = None,
    default_metrics_on_error: Metrics | None = None,
    *unused: object,
    run_workers: int = 1,
    max_workers_cap: int | None = None,
    **early_stopping: object,
) -> tuple[Metrics, bool, str | None]:
    """Run the program's experiment `num_runs` times, save the results, and return them.

    Unlike in ShinkaEvolve, the runs are made one after another, and they never stop early.
    """
    results = []
    seconds = []
    objections = []
    error: str | None = None
    metrics: Metrics
    # ShinkaEvolve's parallel runs each load the program anew, so that none sees the state of another.
    would_be_parallel = min(run_workers, max_workers_cap or run_workers, num_runs) > 1
    try:
        for run in range(num_runs):
            if run == 0 or would_be_parallel:
                experiment = getattr(load_program(program_path), experiment_fn_name)
            arguments = get_experiment_kwargs(run) if get_experiment_kwargs else {"seed": run + 1}
            started = time.perf_counter()
            results.append(experiment(**arguments))
            seconds.append(time.perf_counter() - started)
            is_valid, objection = validate_fn(results[-1]) if validate_fn else (True, None)
            if not is_valid:
                objections.append(objection)
                error = error or f"Validation failed: {objection or 'no reason was given'}"
        metrics = aggregate_metrics_fn(results) if aggregate_metrics_fn else {"num_successful_runs": num_runs}
        metrics["execution_time_mean"] = statistics.fmean(seconds or [0])
        metrics["execution_time_std"] = statistics.pstdev(seconds or [0.0])
        if validate_fn:
            metrics["num_valid_runs"] = num_runs - len(objections)
            metrics["num_invalid_runs"] = len(objections)
            metrics["all_validation_errors"] = list(dict.fromkeys(filter(None, objections)))
        if not math.isfinite(metrics.get("combined_score", 0)):
            error = error or "combined_score is not finite"
    except Exception as failure:
        error = f"{type(failure).__name__}: {failure}"
        metrics = {**_metrics_of_a_failure(), **(default_metrics_on_error or {})}
    _save(results_dir, metrics, error)
    return metrics, error is None, error


def _metrics_of_a_failure() -> Metrics:
    return {
        "combined_score": 0.0,
        "execution_time_mean": 0.0,
        "execution_time_std": 0.0,
        "num_successful_runs": 0,
        "num_valid_runs": 0,
        "num_invalid_runs": 0,
        "all_validation_errors": [],
    }


def _save(results_dir: str, metrics: Metrics, error: str | None) -> None:
    """Write the results as JSON. Any `extra_data` is taken out of the metrics, and pickled beside them."""
    extra = metrics.pop("extra_data", None)
    save_json_results(results_dir, metrics, error is None, error)
    if extra is not None:
        Path(results_dir, "extra.pkl").write_bytes(pickle.dumps(extra))
