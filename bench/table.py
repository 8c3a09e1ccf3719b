"""Times the whole of `wasserflow sample` against pandas only reading the same table.

Usage: python bench/table.py [--rows 250000 1000000] [--columns 50] [--digits 6]
Needs numpy, pandas and `cargo build --release`. The tables are kept in target/bench-tables.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

EFFECTS = [3.0, -2.0, 1.5, -1.0, 1.0]
# pandas times itself, so that starting Python and importing it do not count.
PANDAS = """
import sys, time, pandas
started = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - started)
"""


def make_table(folder: Path, rows: int, columns: int, digits: int) -> Path:
    """A response and `columns - 1` standard normal predictors, of which the first five matter."""
    path = folder / f"{rows}x{columns}-{digits}.csv"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(0)
        with path.with_suffix(".part").open("w") as out:
            print("y", *(f"x{j}" for j in range(1, columns)), sep=",", file=out)
            for start in range(0, rows, 10_000):
                block = random.normal(size=(min(10_000, rows - start), columns))
                block[:, 0] += block[:, 1:6] @ EFFECTS
                np.savetxt(out, block, fmt=f"%.{digits}g", delimiter=",")
        path.with_suffix(".part").rename(path)
    return path


def run(command: list[str]) -> tuple[float, float, str]:
    """Seconds, peak megabytes and standard output."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[250_000, 1_000_000])
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--digits", type=int, default=6, help="significant digits in each cell")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts; 0 only makes the tables")
    parser.add_argument("--program", default="target/release/wasserflow")
    arguments = parser.parse_args()

    for rows in arguments.rows:
        path = make_table(Path("target/bench-tables"), rows, arguments.columns, arguments.digits)
        if arguments.repeats == 0:
            continue
        ours, theirs = [], []
        for _ in range(arguments.repeats):
            ours.append(run([arguments.program, "sample", str(path), "--response", "y", "--json"]))
            _, megabytes, reported = run([sys.executable, "-c", PANDAS, str(path)])
            theirs.append((float(reported), megabytes))
        (seconds, megabytes, output), (their_seconds, their_megabytes) = min(ours), min(theirs)
        fitted = json.loads(output)["parameters"][1:6]
        error = max(
            abs(found["mean"] - true) / found["sd"] for found, true in zip(fitted, EFFECTS, strict=True)
        )
        print(
            f"{rows} x {arguments.columns} ({path.stat().st_size / 1e6:.0f} MB): "
            f"fit {seconds:.2f} s, {megabytes:.0f} MB, effects within {error:.1f} sd of the truth; "
            f"pandas.read_csv {their_seconds:.2f} s, {their_megabytes:.0f} MB; "
            f"ratio {their_seconds / seconds:.1f}"
        )


if __name__ == "__main__":
    main()
