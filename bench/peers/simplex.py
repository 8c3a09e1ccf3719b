"""`wasserflow simplex` against the same Metropolis-adjusted Euler step in vectorised NumPy.

Both take as many paths and steps, on one thread. Ours is a whole process, and also checks its step.
NumPy keeps no history, so ours is asked for only three output times.
NumPy's time is that of a hundredth of the steps, scaled up. It is written in two ways, with LAPACK's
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
Factoriser = Callable[[Array], Array]
NOISE = 0.002


def by_lapack(k: Array) -> Array:
    """The Cholesky factors of the matrices along the last axis."""
    return np.linalg.cholesky(k.transpose(2, 0, 1)).transpose(1, 2, 0).copy()


def by_columns(k: Array) -> Array:
    factor = np.zeros_like(k)
    for j in range(len(k)):
        column = k[j:, j] - np.einsum("ikp,kp->ip", factor[j:, :j], factor[j, :j])
        factor[j:, j] = column / np.sqrt(column[0])
    return factor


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
        weight, k = omega * (a[i] - a[j]) / x, np.zeros((n, n, paths))
        k[i, j] = k[j, i] = -weight
        k[states, states] = (first + second) @ weight
        factor, drift = factorise(k[:-1, :-1]), (second - first) @ (weight * x)
        cost = (p * log).sum(0) / NOISE + 2 * np.log(factor[states[:-1], states[:-1]]).sum(0)
        return [p, h * drift[:-1], factor, cost]

    here = survey(p)
    for _ in range(steps):
        p, shift, factor, cost = here
        normals = rng.standard_normal((n - 1, paths))
        y = p[:-1] + shift + sigma * np.einsum("ijp,jp->ip", factor, normals)
        y = np.vstack([y, 1 - y.sum(0)])
        inside = (y > 0).all(0)
        trial = survey(np.where(inside, y, p))
        back = ((p - y)[:-1] - trial[1]) / sigma
        for row in range(n - 1):
            back[row] -= np.einsum("jp,jp->p", trial[2][row, :row], back[:row])
            back[row] /= trial[2][row, row]
        odds = cost - trial[3] + 0.5 * (normals**2 - back**2).sum(0)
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
                cloud = np.tile(start[:, None], paths)
                end = simulate(omega, law, cloud, 0.01 / (steps // 100), count, factorise)
                seconds.append(time.perf_counter() - began)
            peers[name] = steps / (steps // 100) * (min(seconds[2:]) - min(seconds[:2]))
            gaps = np.abs([end.mean(1) - ours["mean"][1], end.std(1) - ours["sd"][1]]) / ours["sd"][1]
            assert gaps.max() < 6 / np.sqrt(paths), "the two simulations disagree"
        yield Row(job, "command", min(one.seconds for one in runs), peers, f"{steps} steps, one thread")
