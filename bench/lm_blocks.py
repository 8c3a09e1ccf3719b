"""Trains four kinds of block on TinyStories over three seeds, at equal steps and at equal CPU time.

    python bench/lm_blocks.py [--steps N] [--jobs N] [--data FOLDER] [-- OPTIONS OF lm train]

It prints a Markdown table of validation losses. Every run has one thread, so its CPU time is its time. The runs at
equal time get the steps that fit into the time of the slowest block, and a whole schedule of that length.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from timing import SHARED, program, run

BLOCKS = ["baseline", "yurii", "plain_euler", "presymp_euler"]
SEEDS = [0, 1, 2]


@dataclass
class Result:
    """One run, with the CPU time of the whole process."""

    steps: int
    parameters: int
    loss: float
    seconds: float


def train(options: list[object], block: str, steps: int, seed: int) -> Result:
    own = ["--block", block, "--steps", steps, "--save-every", 10**9, "--seed", seed]
    finished = run(program(), "lm", "train", *options, *own, "--threads", 1, "--device", "cpu", "--json")
    report = json.loads(finished.output)
    result = Result(steps, report["parameters"], report["validation_loss"], finished.cpu_seconds)
    print(block, seed, result, file=sys.stderr, flush=True)
    return result


def seconds(results: list[Result]) -> float:
    return statistics.mean(result.seconds for result in results)


def cells(results: list[Result]) -> list[str]:
    losses = [result.loss for result in results]
    spread = f"{statistics.mean(losses):.3f} ({min(losses):.3f}–{max(losses):.3f})"
    return [f"{results[0].steps:,}", f"{seconds(results):.0f}", spread]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time")
    parser.add_argument("--data", type=Path, default=SHARED / "data" / "tinystories")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    texts = [arguments.data / f"train_{version}_head.txt" for version in ["v1", "v2"]]
    options = [*texts, "--valid", arguments.data / "valid_v1_head.txt", *arguments.options]

    def train_all(steps: dict[str, int]) -> dict[str, list[Result]]:
        """The blocks take turns, so that a slow spell of the machine favours none."""
        with ThreadPoolExecutor(arguments.jobs) as pool:
            runs = {
                (b, seed): pool.submit(train, options, b, steps[b], seed) for seed in SEEDS for b in steps
            }
        return {block: [runs[block, seed].result() for seed in SEEDS] for block in steps}

    equal_steps = train_all(dict.fromkeys(BLOCKS, arguments.steps))
    budget = max(map(seconds, equal_steps.values()))
    ratios = {block: budget / seconds(results) for block, results in equal_steps.items()}
    equal_time = equal_steps | train_all({b: round(arguments.steps * r) for b, r in ratios.items() if r > 1})

    print("| Block | Parameters | Steps | CPU s | Loss at equal steps | Steps | CPU s | Loss at equal time |")
    print("|---|---|---|---|---|---|---|---|")
    for block, results in equal_steps.items():
        row = [f"`{block}`", f"{results[0].parameters:,}", *cells(results), *cells(equal_time[block])]
        print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
