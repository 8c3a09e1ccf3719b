"""Trains kinds of block on TinyStories, each with its own tuned rate, and prints a Markdown table of losses.

    python bench/lm_blocks.py FOLDER [--blocks NAME ...] [--steps N] [--rate RATE] [-- OPTIONS OF lm train]

The folder holds train*.txt and valid*.txt. A block's rate is doubled or halved from 0.004 until the loss of a
run a fifth as long stops falling. Every run has one thread, so its CPU time is its time.
"""

from __future__ import annotations

import argparse
import functools
import json
import math
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import program, run

SEEDS = [1, 2]
TUNING_SEED = 0


def train(options: list[object], steps: int, seed: int, rate: float) -> dict[str, Any]:
    """The program's report, with the CPU time of the whole process."""
    own = ["--steps", steps, "--rate", rate, "--seed", seed, "--save-every", 10**9]
    command = [program(), "lm", "train", *options, *own, "--threads", 1, "--device", "cpu", "--json"]
    finished = run(*command, statuses=(0, 3))  # A run that diverges exits with 3, and has no report.
    return json.loads(finished.output or "{}") | {"seconds": finished.cpu_seconds}


def tuned(trial: Callable[[float], dict[str, Any]]) -> float:
    loss = functools.cache(lambda rate: trial(rate).get("validation_loss") or math.inf)
    rate = 0.004
    while (best := min([rate, rate / 2, rate * 2], key=loss)) != rate:
        rate = best
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--blocks", nargs="+", default=["baseline", "yurii", "plain_euler", "presymp_euler"])
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--rate", type=float, help="use this rate, and tune none")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_intermixed_args()
    texts = [*sorted(arguments.folder.glob("train*.txt")), "--valid", *arguments.folder.glob("valid*.txt")]

    print("| Block | Parameters | Rate | CPU s | Loss of each seed |\n|---|---|---|---|---|", flush=True)
    for block in arguments.blocks:
        options = [*texts, "--block", block, *arguments.options]
        rate = arguments.rate or tuned(functools.partial(train, options, arguments.steps // 5, TUNING_SEED))
        reports = [train(options, arguments.steps, seed, rate) for seed in SEEDS]
        seconds = statistics.mean(report["seconds"] for report in reports)
        losses = ", ".join(f"{report.get('validation_loss', math.nan):.3f}" for report in reports)
        size = max(report.get("parameters", 0) for report in reports)
        print(f"| `{block}` | {size:,} | {rate:g} | {seconds:.0f} | {losses} |", flush=True)


if __name__ == "__main__":
    main()
