"""`wasserflow restore` against MYULA, SK-ROCK and an auxiliary-variable Gibbs sampler, at equal error.

The job is the total-variation deblurring of a phantom, with σ and λ given, on one thread, in CPU seconds.
Ours is a whole process. The error is the larger of the rms errors of the means and of the sds, as shares of
0.08 sd and 5%, against the average of eight more of our runs. The Gibbs sampler is exact too and shares no
code with ours, so its reaching that error checks the reference.

Each peer starts at the data, drops the first eighth to quarter of its draws, and is stopped the moment that
it reaches our error, which a user could not know. The Langevin samplers get the best of a grid of settings.
They round each difference's corner in closed form, which is far cheaper than the inner iterations for the
proximal map of the papers. A peer that has not arrived in `PATIENCE` times our time is given that time.
"""

from __future__ import annotations

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage
from timing import Row, program, run, wanted

Array = NDArray[np.floating]
Chain = Iterator[Array]
SIGMA, LAMBDA = 0.02, 25.0
PATIENCE = 40
# The peers' grids take about a minute at this size, and grow with the pixels.
SIDE = 72


def phantom(side: int) -> Array:
    random, (i, j) = np.random.default_rng(0), np.mgrid[:side, :side] / side
    image = 0.2 + 0.2 * i
    for ci, cj, radius, grey in random.uniform([0.1, 0.1, 0.08, 0], [0.9, 0.9, 0.25, 1], (6, 4)):
        image[np.hypot(i - ci, j - cj) < radius] = grey
    return image


class Problem:
    """The data, with the transfer function of a Gaussian blur, in single precision."""

    def __init__(self, side: int) -> None:
        line = np.exp(-0.5 * (np.arange(-3, 4) / 1.2) ** 2)
        self.kernel = np.outer(line, line) / line.sum() ** 2
        noise = SIGMA * np.random.default_rng(0).standard_normal((side, side))
        self.y = (ndimage.convolve(phantom(side), self.kernel, mode="wrap") + noise).astype(np.float32)
        transfer = fft.rfft2(np.roll(np.pad(self.kernel, (0, side - 7)), (-3, -3), (0, 1))).real
        self.gram = (transfer**2).astype(np.float32)
        self.back = fft.irfft2(transfer * fft.rfft2(self.y)).astype(np.float32)
        self.random = np.random.default_rng(1)

    def normals(self) -> Array:
        return self.random.standard_normal(self.y.shape, np.float32)

    def descent(self, x: Array, width: float) -> Array:
        """Minus the gradient of the potential, with corners that are rounded over `width`."""
        force = (self.back - fft.irfft2(self.gram * fft.rfft2(x))) / SIGMA**2
        add_prior(x, np.float32(1 / width), force)
        return force


@numba.njit(fastmath=True)
def add_prior(x: Array, sharpness: np.float32, force: Array) -> None:
    (rows, columns), one, weight = x.shape, np.float32(1), np.float32(LAMBDA)
    for down, across in ((1, 0), (0, 1)):
        for i in range(rows - down):
            for j in range(columns - across):
                pull = weight * max(-one, min(one, (x[i + down, j + across] - x[i, j]) * sharpness))
                force[i, j] += pull
                force[i + down, j + across] -= pull


def lipschitz(width: float) -> float:
    return SIGMA**-2 + 8 * LAMBDA / width


def myula(problem: Problem, width: float, share: float) -> Chain:
    """Durmus, Moulines and Pereyra's sampler, at a `share` of its largest stable step."""
    x, step = problem.y, 2 * share / lipschitz(width)
    while True:
        for _ in range(8):
            x = x + step * problem.descent(x, width) + (2 * step) ** 0.5 * problem.normals()
        yield x


def sk_rock(problem: Problem, width: float, share: float, stages: int) -> Chain:
    """Pereyra, Vargas-Mieles and Zygalakis's sampler, likewise."""
    damping, x = 0.05, problem.y
    step = share * ((stages - 0.5) ** 2 * (2 - 4 * damping / 3) - 1.5) / lipschitz(width)
    w0 = 1 + damping / stages**2
    t = [float(np.polynomial.Chebyshev.basis(k)(w0)) for k in range(stages + 1)]
    w1 = t[stages] / float(np.polynomial.Chebyshev.basis(stages).deriv()(w0))
    while True:
        noise = (2 * step) ** 0.5 * problem.normals()
        first = problem.descent(x + stages * w1 / 2 * noise, width)
        before, x = x, x + w1 / w0 * step * first + stages * w1 / w0 * noise
        for k in range(2, stages + 1):
            mu, nu = 2 * w1 * t[k - 1] / t[k], 2 * w0 * t[k - 1] / t[k]
            before, x = x, mu * step * problem.descent(x, width) + nu * x + (1 - nu) * before
        yield x


@numba.njit(fastmath=True)
def metropolis(x: Array, centre: Array, moves: Array, thresholds: Array) -> None:
    rows, columns = x.shape
    for i in range(rows):
        for j in range(columns):
            old, new = x[i, j], x[i, j] + moves[i, j]
            rise = ((new - centre[i, j]) ** 2 - (old - centre[i, j]) ** 2) / (2 * SIGMA**2)
            for k, m in ((i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)):
                if 0 <= k < rows and 0 <= m < columns:
                    rise += LAMBDA * (abs(new - x[k, m]) - abs(old - x[k, m]))
            if rise < thresholds[i, j]:
                x[i, j] = new


def gibbs(problem: Problem) -> Chain:
    """An auxiliary normal cancels the blur's coupling (Marnissi and others), and pixels move by Metropolis."""
    x, rest, random = problem.y.copy(), np.maximum(1 - problem.gram, 0), problem.random
    spread, reach = SIGMA * np.sqrt(rest), 3 * min(SIGMA, 0.7 / LAMBDA)
    while True:
        centre = problem.back + fft.irfft2(rest * fft.rfft2(x) + spread * fft.rfft2(problem.normals()))
        for _ in range(3):
            metropolis(
                x, centre, random.uniform(-reach, reach, x.shape), random.standard_exponential(x.shape)
            )
        yield x


def error(found: Array, exact: Array) -> float:
    """Of a mean and an sd, as a share of what a trusted result is allowed."""
    errors = np.sqrt(np.mean(((found - exact) / exact[1]) ** 2, axis=(1, 2)))
    return float(np.max(errors / [0.08, 0.05]))


def seconds_to(goal: float, chain: Chain, exact: Array, limit: float) -> tuple[float, float]:
    """The time in which a chain's error falls to `goal`, or else `limit`, and its error then."""
    next(chain)
    marks, sums, count, seconds = [], np.zeros_like(exact), 0, 0.0
    while True:
        marks.append((count, sums.copy()))
        began = time.process_time()
        for x in itertools.islice(chain, more := max(16, count // 10)):
            sums[0] += x
            sums[1] += np.square(x, dtype=float)
        count, seconds = count + more, seconds + time.process_time() - began
        dropped, early = next((mark for mark in marks if 8 * mark[0] >= count), marks[-1])
        mean, square = (sums - early) / (count - dropped)
        found = error(np.array([mean, np.sqrt(np.abs(square - mean**2))]), exact)
        if found <= goal or seconds >= limit:
            return min(seconds, limit), found


def ours(problem: Problem, seed: int) -> tuple[float, Array]:
    with tempfile.TemporaryDirectory() as name:
        image, kernel, out = (Path(name) / part for part in ("image.npy", "kernel.npy", "out"))
        np.save(image, problem.y)
        np.save(kernel, problem.kernel)
        options = ["--sigma", SIGMA, "--lambda", LAMBDA, "--seed", seed, "--threads", 1, "--out", out]
        done = run(program(), "restore", image, "--blur", kernel, *options)
        return done.cpu_seconds, np.array([np.load(out / f"{part}.npy") for part in ("mean", "sd")])


# The corner's width times λ, the share of the largest step, and the stages.
SK_ROCK = [(0.15, 0.25, 4), (0.1, 0.35, 5), (0.1, 0.25, 5), (0.1, 0.5, 3), (0.06, 0.3, 7)]
SK_ROCK += [(0.03, 0.25, 10), (0.03, 0.5, 5), (0.01, 0.25, 15)]
PEERS: dict[str, list[Callable[[Problem], Chain]]] = {
    "Gibbs": [gibbs],
    "SK-ROCK": [
        partial(sk_rock, width=width / LAMBDA, share=share, stages=stages) for width, share, stages in SK_ROCK
    ],
    "MYULA": [
        partial(myula, width=width / LAMBDA, share=share)
        for width, share in [(0.3, 0.5), (0.3, 0.25), (0.1, 0.9)]
    ],
}


def rows() -> Iterator[Row]:
    if not wanted(job := f"restore, {SIDE} × {SIDE}, at equal error"):
        return
    problem = Problem(SIDE)
    (seconds, found), *others = (ours(problem, seed) for seed in range(9))
    exact = np.mean([summaries for _, summaries in others], axis=0)
    goal, peers = error(found, exact), dict.fromkeys(PEERS, PATIENCE * seconds)
    for name, settings in PEERS.items():
        for start in settings:
            peers[name], reached = seconds_to(goal, start(problem), exact, peers[name])
            tried = getattr(start, "keywords", "")
            print(
                f"{name} {tried}: {reached:.2f} against {goal:.2f} in {peers[name]:.1f} s",
                file=sys.stderr,
            )
    late = [name for name, taken in peers.items() if taken >= PATIENCE * seconds]
    yield Row(job, "command", seconds, peers, f"not there yet: {', '.join(late)}" if late else "")
