"""What the modules of bench/peers share."""

from __future__ import annotations

import functools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).resolve().parent.parent
ONLY = ""


@dataclass
class Row:
    """One job's seconds, ours and each peer's. The ratio is to the fastest peer."""

    job: str
    interface: Literal["Rust", "command", "Python"]
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    note: str = ""


@dataclass
class Finished:
    """What a whole process took and printed."""

    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def wanted(job: str) -> bool:
    """Whether `--only` lets this job run."""
    return ONLY in job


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


def run(*command: object, statuses: tuple[int, ...] = (0,)) -> Finished:
    """Runs a process, which must exit with one of `statuses`."""
    words = [str(word) for word in command]
    started = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if (code := os.waitstatus_to_exitcode(status)) not in statuses:
        raise subprocess.CalledProcessError(code, words, output)
    return Finished(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output)


@functools.cache
def _executable(kind: str, name: str) -> str:
    # Only one benchmark needs the feature, but with it and both packages all share one build of the library.
    command = ["cargo", "build", "-q", "--release", "--features=wasserflow/nuts-rs", f"--{kind}", name]
    command += ["-p", "wasserflow", "-p", "wasserflow-python"]
    command += ["--message-format=json-render-diagnostics", "--manifest-path", str(ROOT / "Cargo.toml")]
    messages = map(json.loads, run(*command).output.splitlines())
    return next(m["executable"] for m in messages if m.get("target", {}).get("kind") == [kind])


def build(bench: str) -> str:
    """Builds a Rust benchmark, and returns its executable."""
    return _executable("bench", bench)


def program() -> str:
    """The `wasserflow` program: `$WASSERFLOW`, or else a release build of this checkout."""
    return os.environ.get("WASSERFLOW") or _executable("bin", "wasserflow")


def criterion_seconds(executable: str, shape: str) -> float:
    """Criterion's median for one shape."""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"CRITERION_HOME": home, "WASSERFLOW_SHAPES": shape}
        subprocess.run([executable, "--bench", "--noplot"], env=environment, check=True, capture_output=True)
        (estimates,) = Path(home).rglob("new/estimates.json")
        return json.loads(estimates.read_text())["median"]["point_estimate"] * 1e-9
