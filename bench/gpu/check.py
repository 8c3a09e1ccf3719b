"""Runs the tests on a GPU, then compute-sanitizer, then the benchmarks beside PyTorch and JAX.

It takes under 8 minutes and ends with one table. Logs go to --out. The exit code is 0 only if every
stage ran and passed, and every result was accurate; a missed speed target is shown but is no failure.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from cases import CHECKED_ROWS, PENALTY, Array, Case, rehearsals, workloads

HERE = Path(__file__).resolve().parent
# When each stage must end, in seconds from the start. Time that one saves goes to the next.
TESTS_END, SANITIZER_END, OURS_END, PEERS_END = 80, 190, 260, 465
SMALL_TESTS = [f"gpu::{name}" for name in ("few_", "many_dim", "tensor_", "narrow_", "skipping_", "trace_")]
SMALL_TESTS.append("on_gpu::every_kernel")

Row = list[str]


class Session:
    def __init__(self, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        self.out, self.start = out, time.monotonic()
        self.failed = False

    def run(self, name: str, end: float, command: list[Any]) -> tuple[str, str]:
        """Returns "ok" or what went wrong, and standard output."""
        log = self.out / f"{re.sub(r'[^a-z0-9]+', '-', name)}.log"
        print(f"{time.monotonic() - self.start:4.0f} s  {name}", file=sys.stderr, flush=True)
        with log.open("w") as stdout, log.with_suffix(".err").open("w") as stderr:
            try:
                left = max(self.start + end - time.monotonic(), 0)
                code = subprocess.run(
                    command, stdout=stdout, stderr=stderr, timeout=left, check=False
                ).returncode
                verdict = f"FAILED, see {log}" if code else "ok"
            except subprocess.TimeoutExpired:
                verdict = "OUT OF TIME"
            except FileNotFoundError:
                verdict = f"NOT RUN: no {command[0]}"
        self.failed |= verdict != "ok"
        return verdict, log.read_text()

    def test(self, name: str, end: float, command: list[Any]) -> Row:
        verdict, output = self.run(name, end, [*command, "--ignored"])
        passed = re.search(r"ok\. ([1-9]\d* passed)", output)
        self.failed |= passed is None
        return [name, verdict if verdict != "ok" else passed[1] if passed else "NO TESTS RAN"]


def tests(session: Session, rehearse: bool) -> list[Row]:
    operators, driver = HERE / "operator-tests", HERE / "driver-tests"
    huge = ["--skip", "offsets_past"] * rehearse
    rows = [
        session.test(
            "operator tests", TESTS_END, [operators, *(SMALL_TESTS[:1] if rehearse else ["cuda_", "gpu::"])]
        ),
        session.test("driver tests", TESTS_END, [driver, "library::", "agrees_with_the_cpu", *huge]),
        session.test(
            "derivative tests", TESTS_END, [HERE / "derivative-tests", "cuda::" + "sums" * rehearse]
        ),
    ]
    for tool in [] if rehearse else ["memcheck", "synccheck", "initcheck", "racecheck"]:
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        rows.append(
            session.test(tool, SANITIZER_END, [*sanitizer, operators, "--test-threads=1", *SMALL_TESTS])
        )
    return rows


def ours(session: Session, case: Case, rehearse: bool) -> tuple[list[dict[str, Any]], Array]:
    """A result for each tile shape, and the right answer."""
    inputs = case.inputs()
    with tempfile.NamedTemporaryFile() as file:
        for array in case.in_our_order(inputs):
            file.write(array.data)
        file.flush()
        more = {"step": case.step, "penalty": PENALTY, "head": CHECKED_ROWS * case.dim, "once": rehearse}
        job = json.dumps(dataclasses.asdict(case) | more)
        _, output = session.run(str(case), OURS_END, [HERE / "gpu-bench", job, file.name])
    return lines(output), case.answer(inputs)


def lines(output: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in output.splitlines() if line.startswith("{") and line.endswith("}")]


def error(result: dict[str, Any], answer: Array) -> float:
    return float(np.abs(np.array(result["head"], dtype=float).ravel() - answer.ravel()).max())


def compare(
    session: Session, case: Case, mine: list[dict[str, Any]], answer: Array, peers: list[dict[str, Any]]
) -> Row:
    if not mine:
        return [str(case), "NOT RUN"]
    worst = float(np.max([error(result, answer) for result in mine]))
    right = worst <= case.tolerance(np.abs(answer).max())  # False of NaN.
    session.failed |= not right
    default, best = mine[0], min(mine, key=lambda result: result["seconds"])
    row = [str(case), f"{default['seconds'] * 1e3:.4f}", f"{worst:.0e}{'' if right else ' WRONG'}"]
    row.append(f"{best['tiles']} {best['seconds'] * 1e3:.4f}")
    if timed := [peer for peer in peers if peer["case"] == str(case) and "seconds" in peer]:
        peer = min(timed, key=lambda result: result["seconds"])
        ratio = peer["seconds"] / default["seconds"]
        row += [
            f"{peer['peer']} {peer['seconds'] * 1e3:.4f}",
            "" if case.kind == "shrink" else f"{error(peer, answer):.0e}",
        ]
        row.append(f"{ratio:.2f} of {case.target:g}, {'met' if ratio >= case.target else 'missed'}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "logs")
    parser.add_argument(
        "--peers", choices=["cuda", "cpu", "none"], default="cuda", help="where the peers run"
    )
    parser.add_argument("--rehearse", action="store_true", help="small cases and no compute-sanitizer")
    options = parser.parse_args()
    os.environ["WASSERFLOW"] = str(HERE / "wasserflow")
    session = Session(options.out)

    rows = tests(session, options.rehearse)
    results = {
        case: ours(session, case, options.rehearse)
        for case in (rehearsals() if options.rehearse else workloads())
    }
    peers = []
    if options.peers != "none":
        command = [sys.executable, HERE / "rivals.py", options.peers, *["--rehearse"] * options.rehearse]
        verdict, output = session.run("peers", PEERS_END, command)
        peers = lines(output)
        rows += [["peers", verdict]] + [
            [f"{p['peer']} on {p['case']}", p["failure"]] for p in peers if "failure" in p
        ]

    cards = {result["card"] for mine, _ in results.values() for result in mine}
    table = [["workload", "ms", "error", "best tiles, ms", "best peer, ms", "its error", "speed-up"]]
    table += [compare(session, case, *result, peers) for case, result in results.items()]
    widths = [max(len(row[i]) for row in table if i < len(row)) for i in range(len(table[0]))]
    for row in [["card", ", ".join(cards)], *rows, *table]:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip())
    sys.exit(session.failed)


if __name__ == "__main__":
    main()
