"""`wasserflow simplex` against the same Metropolis-adjusted Euler step in vectorised NumPy.

Both take the same paths and steps, on one thread. Ours is a whole process, and also checks its step.
NumPy keeps no history, so ours is asked for only three output times.
NumPy's time is that of a hundredth of the steps, times 100. It is written in two ways, with LAPACK's
batched factorisations and with a loop over states whose every operation spans all paths.
"""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from timing import Row, program, run, wanted

Array = NDArray[np.floating]
Factoriser = Callable[[Array], tuple[Array, Array]]
NOISE = 0.002


def by_lapack(k: Array) -> tuple[Array, Array]:
    """The Cholesky factors of the matrices along the last axis, and their inverses."""
    factor = np.linalg.cholesky(k.transpose(2, 0, 1))
    return factor.transpose(1, 2, 0).copy(), np.linalg.inv(factor).transpose(1, 2, 0).copy()


def by_columns(k: Array) -> tuple[Array, Array]:
    factor, inverse = np.zeros_like(k), np.zeros_like(k)
    for j in range(len(k)):
        column = k[j:, j] - np.einsum("ikp,kp->ip", factor[j:, :j], factor[j, :j])
        factor[j:, j] = column / np.sqrt(column[0])
        inverse[j, j] = 1 / factor[j, j]
        inverse[j, :j] = -inverse[j, j] * np.einsum("kp,kip->ip", factor[j, :j], inverse[:j, :j])
    return factor, inverse


def simulate(omega: Array, law: Array, p: Array, h: float, steps: int, factorise: Factoriser) -> Array:
    """Steps the paths in the columns of `p`, with the logarithmic mean and KL as the free energy."""
    (n, paths), rng = p.shape, np.random.default_rng(0)
    i, j = np.nonzero(np.triu(omega))
    omega, states, sigma = omega[i, j, None], np.arange(n), np.sqrt(2 * NOISE * h)
    first, second = np.eye(n)[:, i], np.eye(n)[:, j]

    def survey(p: Array) -> list[Array]:
        a = p / law[:, None]
        log = np.log(a)
        x = log[i] - log[j]
        theta = (a[i] - a[j]) / x
        weight, di, dj = (
            omega * theta,
            omega * (a[i] - theta) / (x * p[i]),
            omega * (theta - a[j]) / (x * p[j]),
        )
        k, g = np.zeros((n, n, paths)), np.zeros((n, n, paths))
        k[i, j] = k[j, i] = -weight
        k[states, states] = (first + second) @ weight
        factor, inverse = factorise(k[:-1, :-1])
        np.einsum("kip,kjp->ijp", inverse, inverse, out=g[:-1, :-1])
        resistance = g[i, i] + g[j, j] - 2 * g[i, j]
        slope = log + 0.5 * NOISE * (first @ (di * resistance) + second @ (dj * resistance))
        drift = (first - second) @ (NOISE * (di - dj) - weight * (slope[i] - slope[j]))
        cost = (p * log).sum(0) / NOISE + 2 * np.log(factor[states[:-1], states[:-1]]).sum(0)
        return [p, h * drift[:-1], factor, inverse, cost]

    here = survey(p)
    for _ in range(steps):
        p, shift, factor, _, cost = here
        normals = rng.standard_normal((n - 1, paths))
        y = p[:-1] + shift + sigma * np.einsum("ijp,jp->ip", factor, normals)
        y = np.vstack([y, 1 - y.sum(0)])
        inside = (y > 0).all(0)
        trial = survey(np.where(inside, y, p))
        back = np.einsum("ijp,jp->ip", trial[3], (p - y)[:-1] - trial[1]) / sigma
        odds = cost - trial[4] + 0.5 * (normals**2 - back**2).sum(0)
        refused = np.flatnonzero(~inside | (odds < -rng.standard_exponential(paths)))
        for new, old in zip(trial, here, strict=True):
            new[..., refused] = old[..., refused]
        here = trial
    return here[0]


def rows() -> Iterator[Row]:
    for n, shape, paths in [(3, "complete", 4096), (8, "complete", 16384), (24, "ring", 4096)]:
        if not wanted(job := f"simplex, {n} states, {shape}, {paths:,} paths"):
            continue
        rng = np.random.default_rng(n)
        law, start = rng.dirichlet(np.full(n, 20.0), 2)
        edges = np.roll(np.eye(n), 1, 1) if shape == "ring" else np.triu(np.ones((n, n)), 1) / n
        omega = edges * rng.uniform(0.5, 1.5, (n, n)) / n
        omega += omega.T
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "chain.toml")
            rates = (omega / law[:, None]).tolist()
            keys = f"rates = {rates}\ninitial = {start.tolist()}\nnoise = {NOISE}\nt_end = 1"
            file.write_text(f"{keys}\ntimes = [0, 0.01, 1]")
            runs = [
                run(program(), "simplex", file, "--paths", paths, "--json", "--threads", 1) for _ in range(2)
            ]
        ours = json.loads(runs[0].output)
        steps, peers = ours["diagnostics"]["steps"], {}
        for name, factorise in [("NumPy, by columns", by_columns), ("NumPy, LAPACK", by_lapack)]:
            seconds = []
            for count in [0, 0, steps // 100, steps // 100]:
                began = time.perf_counter()
                end = simulate(omega, law, np.tile(start[:, None], paths), 1 / steps, count, factorise)
                seconds.append(time.perf_counter() - began)
            peers[name] = 100 * (min(seconds[2:]) - min(seconds[:2]))
            gaps = np.abs([end.mean(1) - ours["mean"][1], end.std(1) - ours["sd"][1]]) / ours["sd"][1]
            assert gaps.max() < 6 / np.sqrt(paths), "the two simulations disagree"
        yield Row(job, "command", min(one.seconds for one in runs), peers, f"{steps} steps, one thread")
