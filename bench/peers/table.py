"""Times the whole of `wasserflow sample` against pandas only reading the same table.

The tables are kept in target/bench-tables.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import ROOT, Row, program, run, wanted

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


def rows() -> Iterator[Row]:
    for count, digits in [(100_000, 6), (1_000_000, 6), (250_000, 17)]:
        if not wanted(job := f"read and fit a table, {count:,} × 50, {digits} digits"):
            continue
        path = make_table(ROOT / "target/bench-tables", count, 50, digits)
        fit, read = (
            [program(), "sample", path, "--response", "y", "--json"],
            [sys.executable, "-c", PANDAS, path],
        )
        rounds = [(run(*fit), run(*read)) for _ in range(2)]
        ours = min((ours for ours, _ in rounds), key=lambda ours: ours.seconds)
        for found, true in zip(json.loads(ours.output)["parameters"][1:6], EFFECTS, strict=True):
            assert abs(found["mean"] - true) < 5 * found["sd"]
        peers = {"pandas, reading only": min(float(theirs.output) for _, theirs in rounds)}
        yield Row(
            job,
            "command",
            ours.seconds,
            peers,
            f"{ours.megabytes:.0f} MB against {rounds[0][1].megabytes:.0f}",
        )
