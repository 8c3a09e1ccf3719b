"""CPU seconds on one thread to reach a gap to the optimum, beside the optimisers of control_jax.py.

    python bench/control_peers.py [PROBLEM[:OPTIMISER,...] ...]

Ours is the whole process, on the slowest of three seeds. A peer anneals over a budget that it knows,
so it runs with each of several budgets, and the earliest mark within the gap counts.
"""

from __future__ import annotations

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path

from timing import build

# The gap to reach, and the peers' budgets in seconds.
TARGETS = {"lq": (1e-4, [0.3, 1.0]), "obstacle": (0.005, [0.6, 1.2, 3.0]), "crowd": (0.05, [8.0, 24.0])}
OPTIMISERS = "adamw,lbfgs,soap,soap-score,natural,natural-score"


def output(*command: object) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def ours(executable: str, problem: str, seed: int) -> float:
    updates = int(output(executable, "count", problem, "natural", seed, TARGETS[problem][0]))
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output(executable, "stop", problem, "natural", seed, updates)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(TARGETS))
    parser.add_argument("--executable", help="the control benchmark, if it is built already")
    arguments = parser.parse_args()
    executable, script = arguments.executable or build("control"), Path(__file__).with_name("control_jax.py")
    for problem, _, optimisers in (word.partition(":") for word in arguments.problems):
        (gap, budgets), times = TARGETS[problem], [ours(executable, problem, seed) for seed in range(3)]
        print(f"{problem}, gap {gap}: wasserflow", *(f"{seconds:.3f}" for seconds in times), "s", flush=True)
        for optimiser in (optimisers or OPTIMISERS).split(","):
            marks: list[list[float]] = []
            for budget in budgets:
                marks += json.loads(output(sys.executable, script, problem, optimiser, budget))
                if reached := [seconds for seconds, left in marks if left <= gap]:
                    print(
                        f"  {optimiser}: {min(reached):.3f} s, {min(reached) / max(times):.1f}x", flush=True
                    )
                    break
            else:
                print(
                    f"  {optimiser}: gap {min(left for _, left in marks):.2g} in {budgets[-1]} s", flush=True
                )


if __name__ == "__main__":
    main()
