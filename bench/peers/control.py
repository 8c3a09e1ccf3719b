"""CPU seconds on one thread until a network's policy is within 1% of the least cost, on the problems
of bench/control_problems, beside the optimisers of bench/control_jax.py.

Ours is the median of three seeds. Each peer runs once, with settings that were tuned beforehand by
running bench/control_jax.py, and its earliest mark within the gap counts.
"""

from __future__ import annotations

import json
import statistics
import sys
from collections.abc import Iterator

from timing import ROOT, Row, build, run, wanted

# The least cost, the seconds over which the peers anneal, and their `optimiser:setting:units:steps`.
# An affine policy is enough for the quartic, and ours is still affine when it gets there.
PROBLEMS = {
    "hill": (6.7570, 0.8, ["adam:0.1:24:8", "soap:0.1:24:8", "lbfgs:256:24:8"]),
    "quartic": (3.0709, 0.08, ["adam:0.1:0:8", "soap:0.03:0:8", "lbfgs:512:0:8"]),
}


def reached(marks: list[list[float]], optimum: float) -> float:
    return min((seconds for seconds, cost in marks if abs(cost / optimum - 1) <= 0.01), default=float("inf"))


def ours(problem: str, seed: int, optimum: float) -> float:
    path = ROOT / f"bench/control_problems/{problem}.toml"
    lines = run(build("control"), path, seed, 1.01 * optimum).output.splitlines()
    return reached([json.loads(line) for line in lines], optimum)


def rows() -> Iterator[Row]:
    for problem, (optimum, budget, runs) in PROBLEMS.items():
        if not wanted(job := f"control with diffusion, {problem}, to 1%"):
            continue
        output = run(sys.executable, ROOT / "bench/control_jax.py", problem, budget, *runs).output
        times = {
            "JAX " + found["run"].split(":")[0]: reached(found["marks"], optimum)
            for found in map(json.loads, output.splitlines())
        }
        peers = {name: seconds for name, seconds in times.items() if seconds < float("inf")}
        late = ", ".join(name for name in times if name not in peers)
        seconds = statistics.median(ours(problem, seed, optimum) for seed in range(3))
        yield Row(job, "Rust", seconds, peers, late and f"not reached in {budget:g} s by {late}")
