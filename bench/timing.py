"""What the scripts that time Wasserflow beside its peers share."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def median_seconds(call: Callable[[], object], budget: float = 0.6) -> float:
    """The median time of a call, after one that is not counted."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def best_of(rounds: int, timers: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Each contender's best time. They take turns, so that a slow spell of the machine favours none."""
    results = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in timers}


def build(bench: str) -> str:
    """Builds a criterion benchmark, and returns its executable."""
    command = ["cargo", "build", "--release", "--bench", bench, "--message-format=json-render-diagnostics"]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    messages = map(json.loads, output.splitlines())
    return next(m["executable"] for m in messages if m.get("target", {}).get("kind") == ["bench"])


def criterion_seconds(executable: str, shape: str) -> float:
    """Criterion's median for one shape."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"CRITERION_HOME": home, "WASSERFLOW_SHAPES": shape}
        subprocess.run([executable, "--bench", "--noplot"], env=environment, check=True, capture_output=True)
        (estimates,) = Path(home).rglob("new/estimates.json")
        return json.loads(estimates.read_text())["median"]["point_estimate"] * 1e-9
