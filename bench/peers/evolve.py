"""`wasserflow evolve` against the JAX solvers of shared/peers/score_flow.py, at equal error.

The error has two parts, both at the end time and against a closed form or a Fourier solve on a grid:
the largest error in the entropy, a mean or a covariance, and the median error in the log density of
particles that took no part in the fit. Each is a median over seeds. The peer's settings are tried from
cheap to dear, and the first whose errors are within a fifth of ours is timed.

All runs have one thread. Ours is a whole process, with its checks; the peer's excludes compilation.
"""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import ROOT, SHARED, Row, program, run, wanted

sys.path.append(str(SHARED / "peers"))
# It limits the threads of NumPy and JAX, so it comes before them.
import score_flow as peer

# isort: split
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
SEEDS = range(3)
NEAR = 1.2
# Features, fitted particles and step; each is tried with more and more passengers.
NONLINEAR: list[dict[str, float]] = [
    {"m": 128, "n": 512, "h": 0.08},
    {"m": 192, "n": 512, "h": 0.08},
    {"m": 128, "n": 1024, "h": 0.05},
    {"m": 192, "n": 1024, "h": 0.08},
    {"m": 192, "n": 1024, "h": 0.05},
    {"m": 192, "n": 2048, "h": 0.025, "spread": 1.3},
]
LINEAR: list[dict[str, float]] = [
    {"m": 8, "n": 128, "h": 1 / steps, "spread": 1.0, "ridge": 1e-6} for steps in (25, 28, 32, 40, 50, 64, 80)
]


def errors(
    problem: Any, mean: Array, covariance: Array, entropy: float, x: Array, log_density: Array
) -> Array:
    if not (np.isfinite(x).all() and np.isfinite(log_density).all()):
        return np.full(2, np.inf)
    if problem.gaussian:
        centre, spread = problem.gaussian(problem.T)
        exact = 0.5 * np.linalg.slogdet(2 * np.pi * np.e * spread)[1]
    else:
        axis, density = peer.grid_density(problem)
        nodes = np.stack(np.meshgrid(axis, axis, indexing="ij"), -1).reshape(-1, 2)
        density = density.ravel()
        mass = density * (axis[1] - axis[0]) ** 2
        centre = mass @ nodes
        spread = (nodes - centre).T @ ((nodes - centre) * mass[:, None])
        exact = -mass[density > 0] @ np.log(density[density > 0])
    statistics = np.abs(
        np.concatenate([mean - centre, (covariance - spread).ravel(), [entropy - exact]])
    ).max()
    return np.array([statistics, peer.errors(problem, (x, log_density, x))["logrho_median"]])


def ours(problem: Any, text: str, particles: int) -> tuple[float, Array]:
    seconds, found = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "problem.toml").write_text(text)
        command = [
            program(),
            "evolve",
            folder / "problem.toml",
            "--json",
            "--threads",
            1,
            "--particles",
            particles,
        ]
        for seed in SEEDS:
            summary = json.loads(run(*command, "--seed", seed, "--out", folder / "run").output)
            seconds.append(run(*command, "--seed", seed).seconds)
            mean, covariance = (np.array(summary[key][-1]) for key in ("mean", "covariance"))
            x, log_density = (
                np.load(folder / "run" / f"{key}.npy")[-1] for key in ("positions", "log_density")
            )
            found.append(errors(problem, mean, covariance, summary["entropy"][-1], x, log_density))
    return float(np.median(seconds)), np.median(found, axis=0)


def theirs(problem: Any, settings: dict[str, float], passengers: int) -> tuple[float, Array]:
    seconds, found, judge = [], [], peer.errors
    for seed in SEEDS:
        # The peer hands its particles to its own `errors`, and to nothing else.
        peer.errors = lambda _, state: {"state": state}
        result = peer.solve_lsq(problem, **settings, n_test=passengers, seed=seed)
        peer.errors = judge
        x, log_density, _ = result["state"]
        seconds.append(result["cpu"])
        found.append(errors(problem, x.mean(0), np.cov(x.T, bias=True), -log_density.mean(), x, log_density))
    return float(np.median(seconds)), np.median(found, axis=0)


def against_least_squares(job: str, name: str, text: str, particles: int) -> Iterator[Row]:
    problem = peer.PROBLEMS[name]
    seconds, target = ours(problem, text, particles)

    def row(job: str, settings: dict[str, float], passengers: int, time: float, found: Array) -> Row:
        note = f"errors {target[0]:.1e}, {target[1]:.1e} against {found[0]:.1e}, {found[1]:.1e}"
        tried = ", ".join(f"{key} = {settings[key]}" for key in "mnh")
        return Row(job, "command", seconds, {"JAX": time}, f"{note}; {tried}, {passengers:,} passengers")

    passengers = particles
    for settings in LINEAR if problem.gaussian else NONLINEAR:
        time, found = theirs(problem, settings, passengers)
        if found[1] <= NEAR * target[1]:
            break
    # Whitened passengers have no sampling error under a linear flow, so more would not help.
    if found[0] > NEAR * target[0] and not problem.gaussian:
        yield row(f"{job}, log density alone", settings, passengers, time, found)
    while found[0] > NEAR * target[0] and passengers < 1 << 14 and not problem.gaussian:
        passengers *= 2
        time, found = theirs(problem, settings, passengers)
    yield row(job, settings, passengers, time, found)


def rows() -> Iterator[Row]:
    def example(name: str) -> str:
        return (ROOT / "examples" / f"{name}.toml").read_text()

    for job, name, text, particles in [
        ("evolve, van der Pol", "vdp", example("van_der_pol"), 1024),
        ("evolve, double well", "well", example("double_well"), 1024),
        # The peer reports at the end alone. Here 21 covariance matrices would be much of our time.
        ("evolve, 100-D harmonic", "harmonic", "times = [1]\n" + example("harmonic"), 256),
    ]:
        if wanted(job):
            yield from against_least_squares(job, name, text, particles)

    if wanted(job := "evolve, against Adam training on vdp"):
        problem = peer.PROBLEMS["vdp"]
        seconds, target = ours(problem, example("van_der_pol"), 1024)
        result = peer.solve_adam(problem)
        note = f"its default budget; log density errors {target[1]:.1e} against {result['logrho_median']:.1e}"
        yield Row(job, "command", seconds, {"JAX, Adam": result["cpu"]}, note)
