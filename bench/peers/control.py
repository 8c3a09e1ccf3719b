"""CPU seconds on one thread to reach a gap to the optimum, beside the optimisers of bench/control_jax.py.

Ours is the whole process, on the slowest of three seeds. A peer anneals over a budget that it knows,
so it runs with each of several budgets, and the earliest mark within the gap counts.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator

from timing import ROOT, Row, build, run, wanted

# The gap to reach, and the peers' budgets in seconds.
TARGETS = {"lq": (1e-4, [0.3, 1.0]), "obstacle": (0.005, [0.6, 1.2, 3.0]), "crowd": (0.05, [8.0, 24.0])}
OPTIMISERS = ["adamw", "lbfgs", "soap", "soap-score", "natural", "natural-score"]


def ours(problem: str, seed: int) -> float:
    updates = run(build("control"), "count", problem, "natural", seed, TARGETS[problem][0]).output
    return run(build("control"), "stop", problem, "natural", seed, int(updates)).cpu_seconds


def peer(problem: str, optimiser: str) -> float | None:
    """The seconds in which the optimiser reaches the gap, if it does."""
    gap, budgets = TARGETS[problem]
    for budget in budgets:
        marks = run(sys.executable, ROOT / "bench/control_jax.py", problem, optimiser, budget).output
        if reached := [seconds for seconds, left in json.loads(marks) if left <= gap]:
            return min(reached)
    return None


def rows() -> Iterator[Row]:
    for problem, (gap, budgets) in TARGETS.items():
        if not wanted(job := f"control, {problem}, to a gap of {gap}"):
            continue
        times = {optimiser: peer(problem, optimiser) for optimiser in OPTIMISERS}
        reached = {f"JAX {name}": seconds for name, seconds in times.items() if seconds is not None}
        note = f"{len(times) - len(reached)} of {len(times)} peers had not reached it in {budgets[-1]:g} s"
        yield Row(job, "Rust", max(ours(problem, seed) for seed in range(3)), reached, note)
