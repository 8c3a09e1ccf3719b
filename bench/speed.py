"""Times every feature beside its peers, and prints the ratios as a Markdown table.

    python bench/speed.py [NAME ...] [--only TEXT]

A name is a module of bench/peers. The packages of bench/requirements.txt must be installed.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import sys
from pathlib import Path

import timing


def duration(seconds: float) -> str:
    unit, scale = next((u for u in [("s", 1.0), ("ms", 1e-3)] if seconds >= u[1]), ("µs", 1e-6))
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def print_rows(name: str, only: str) -> None:
    timing.ONLY = only
    for row in importlib.import_module(f"peers.{name}").rows():
        ranked = sorted(row.peers.items(), key=lambda peer: peer[1])
        peers = "; ".join(f"{peer} {duration(seconds)}" for peer, seconds in ranked)
        ratio = f"{ranked[0][1] / row.seconds:.2f}" if ranked else ""
        cells = [row.job, row.interface, duration(row.seconds), peers, ratio, row.note]
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    known = sorted(path.stem for path in Path(__file__).with_name("peers").glob("[a-z]*.py"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=known, metavar="NAME", help=", ".join(known))
    parser.add_argument("--only", default="", help="time only the jobs whose names hold this text")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    print("| Job | Through | Wasserflow | Peers | Ratio | Note |\n|---|---|---|---|---|---|", flush=True)
    failed = []
    for name in arguments.names:
        # JAX and PyTorch keep their settings for the life of a process.
        process = multiprocessing.get_context("spawn").Process(target=print_rows, args=(name, arguments.only))
        process.start()
        process.join()
        if process.exitcode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
