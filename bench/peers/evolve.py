"""`wasserflow evolve` against a spectral grid at equal error, and against an ensemble of paths.

The grid is Fourier collocation in NumPy. It is given a tight box and a cap on the drift, and is timed at the
first resolution that is as good as ours. Errors are taken against that grid at a higher resolution, as a share
of 0.005 standard deviations in a mean, 0.01 of a covariance's scale, or 0.005 nats of entropy.

The ensemble is C in single precision, with as many paths and steps as ours, and so the same error. It gives
moments alone, where ours also fits a score and bounds the entropy.

Times are CPU seconds on one thread. Ours is a whole process, with its checks; a peer's is one solve.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
import json
import math
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, linalg
from threadpoolctl import threadpool_limits
from timing import ROOT, Row, program, run, wanted

Array = NDArray[Any]
Fields = dict[str, Any]

# Shares of the reference's nodes along each axis.
SCALES = [0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8, 0.9]
# The references are no better than this share of the allowed error.
FLOOR = 0.02
LANES = 64


@dataclass
class Case:
    """A problem in `x`, `y` and `z`, with the peer's box, the reference's nodes and the cap on the drift."""

    drift: list[str]
    diffusion: list[float]
    times: list[float]
    mean: list[float]
    variance: float
    box: list[tuple[float, float]]
    nodes: list[int]
    cap: float = math.inf

    def text(self) -> str:
        return (
            f"variables = {list('xyz'[: len(self.drift)])}\ndrift = {self.drift}\ndiffusion = {self.diffusion}\n"
            f"t_end = {self.times[-1]}\ntimes = {self.times}\n"
            f"initial = {{ mean = {self.mean}, variance = {self.variance} }}"
        )


GRIDS = {
    "Kramers escape": Case(["4*x - 4*x^3"], [0.1], [50, 100, 200], [-1], 0.0125, [(-1.9, 1.9)], [160]),
    "stochastic resonance": Case(
        ["x - x^3 + 0.3*cos(0.2*t)"], [0.1], [12, 25, 44, 63], [-1], 0.05, [(-2.6, 2.6)], [100]
    ),
    "van der Pol": Case(
        ["y", "0.5*(1 - x^2)*y - x"],
        [0.1, 0.1],
        [0.25, 0.5, 1],
        [1, 0],
        0.1,
        [(-2, 3.2), (-3.6, 2.2)],
        [60, 60],
    ),
    "forced Duffing": Case(
        ["y", "x - x^3 - 0.25*y + 0.3*cos(t)"],
        [0, 0.04],
        [2, 4, 7, 10],
        [1, 0],
        0.02,
        [(-2.6, 2.6), (-2.7, 2.7)],
        [120, 110],
    ),
    "Lorenz": Case(
        ["2*(y - x)", "x*(3 - z) - y", "x*y - z"],
        [0.25] * 3,
        [0.5, 1, 1.6],
        [0.3, 0, 1],
        0.1,
        [(-3.8, 4.1), (-4.7, 4.8), (-2.5, 5.3)],
        [50, 58, 48],
        cap=13,
    ),
}


class Grid:
    """A case on `scale` times the reference's nodes."""

    def __init__(self, case: Case, scale: float) -> None:
        self.case, self.shape = case, [round(scale * n) | 1 for n in case.nodes]
        self.gaps = [(high - low) / n for (low, high), n in zip(case.box, self.shape, strict=True)]
        axes = [
            low + gap * (np.arange(n) + 0.5)
            for (low, _), gap, n in zip(case.box, self.gaps, self.shape, strict=True)
        ]
        self.x = np.meshgrid(*axes, indexing="ij", sparse=True)
        waves = [2 * np.pi * np.fft.fftfreq(n, gap) for n, gap in zip(self.shape, self.gaps, strict=True)]
        self.slopes = [linalg.circulant(np.fft.ifft(1j * k).real) for k in waves]
        # Removes the ripples that a direction with no noise would keep.
        self.filters = [linalg.circulant(np.fft.ifft(np.exp(-8 * (k / k.max()) ** 48)).real) for k in waves]
        self.code = [compile(b.replace("^", "**"), "drift", "eval") for b in case.drift]
        self.is_steady = not any("t" in code.co_names for code in self.code)
        self.drift = functools.lru_cache(2)(self.capped_drift)

    def capped_drift(self, t: float) -> list[Array]:
        names = dict(zip("xyz", self.x, strict=False), t=t, cos=math.cos)
        drift, cap = [eval(code, names) for code in self.code], self.case.cap
        return drift if cap == math.inf else [b / (1 + (b / cap) ** 16) ** (1 / 16) for b in drift]

    def along(self, axis: int, matrix: Array, values: Array) -> Array:
        after = math.prod(self.shape[axis + 1 :])
        product = (
            matrix @ values.reshape(-1, len(matrix), after)
            if after > 1
            else values.reshape(-1, len(matrix)) @ matrix.T
        )
        return np.reshape(product, values.shape)

    def rate(self, t: float, rho: Array) -> Array:
        total = np.zeros_like(rho)
        for axis, b in enumerate(self.drift(0.0 if self.is_steady else t)):
            flux, d = b * rho, self.case.diffusion[axis]
            if d:
                flux -= self.along(axis, d * self.slopes[axis], rho)
            total -= self.along(axis, self.slopes[axis], flux)
        return total

    def advance(self, rho: Array, start: float, end: float) -> Array:
        if rho.ndim == 1:
            spreading = self.case.diffusion[0] * self.slopes[0] @ self.slopes[0]

            def matrix(t: float, _: object = None) -> Array:
                return np.asarray(spreading - self.slopes[0] * self.drift(t)[0])

            if self.is_steady:
                return np.asarray(linalg.expm((end - start) * matrix(0.0)) @ rho)
            solved = integrate.solve_ivp(
                self.rate, (start, end), rho, "LSODA", jac=matrix, rtol=1e-5, atol=1e-7
            )
            return np.asarray(solved.y[:, -1])
        carrying = sum(np.abs(b) * np.pi / gap for b, gap in zip(self.drift(start), self.gaps, strict=True))
        damping = sum(d * (np.pi / gap) ** 2 for d, gap in zip(self.case.diffusion, self.gaps, strict=True))
        steps = math.ceil((end - start) * np.max(np.hypot(carrying, damping)) / 2.5)
        for t, after in itertools.pairwise(np.linspace(start, end, steps + 1)):
            dt, stage = after - t, rho
            # Runge and Kutta's step, nested.
            for order, share in [(4, 0), (3, 0.25), (2, 1 / 3), (1, 0.5)]:
                stage = rho + dt / order * self.rate(t + share * dt, stage)
            rho = stage
            for axis, matrix_of_filter in enumerate(self.filters):
                rho = self.along(axis, matrix_of_filter, rho)
        return rho

    def solve(self) -> Fields:
        case = self.case
        rho = np.exp(
            -sum((x - mean) ** 2 for x, mean in zip(self.x, case.mean, strict=True)) / (2 * case.variance)
        )
        points = np.array([np.broadcast_to(x, self.shape).ravel() for x in self.x])
        found: Fields = {"mean": [], "covariance": [], "entropy": []}
        for start, end in itertools.pairwise([0, *case.times]):
            rho = self.advance(rho, start, end)
            mass = rho.ravel() / rho.sum()
            centred = points - (points @ mass)[:, None]
            found["mean"].append(points @ mass)
            found["covariance"].append((centred * mass) @ centred.T)
            found["entropy"].append(-mass @ np.log(np.abs(mass) / math.prod(self.gaps) + 1e-300))
        return found


def gaps(reference: Fields, found: Fields) -> list[float]:
    """The largest errors of a mean, in standard deviations, and of a covariance, as a share of its scale."""
    sd = np.sqrt(np.einsum("tii->ti", np.array(reference["covariance"])))
    scales = {"mean": sd, "covariance": sd[:, :, None] * sd[:, None]}
    return [
        float(np.max(np.abs(np.subtract(found[key], reference[key])) / scale))
        for key, scale in scales.items()
    ]


def error(reference: Fields, found: Fields) -> float:
    entropy = np.max(np.abs(np.subtract(found["entropy"], reference["entropy"])))
    return float(np.max(np.divide([*gaps(reference, found), entropy], [0.005, 0.01, 0.005])))


def timed(solve: Callable[[], Fields]) -> tuple[Fields, float]:
    began = time.process_time()
    return solve(), time.process_time() - began


def ours(text: str, folder: Path) -> tuple[Fields, float]:
    (folder / "problem.toml").write_text(text)
    finished = run(program(), "evolve", folder / "problem.toml", "--json", "--threads", 1)
    return json.loads(finished.output), finished.cpu_seconds


def grid_row(job: str, case: Case, folder: Path) -> Row:
    (result, seconds), reference = ours(case.text(), folder), Grid(case, 1).solve()
    target = error(reference, result)
    for scale in SCALES:
        grid = Grid(case, scale)
        found, peer_seconds = timed(grid.solve)
        if error(reference, found) <= max(target, FLOOR):
            break
    nodes = " × ".join(map(str, grid.shape))
    note = f"errors {target:.3f} against {error(reference, found):.3f} of those allowed, at {nodes} nodes"
    return Row(job, "command", seconds, {"NumPy Fourier grid": peer_seconds}, note)


def lorenz96(sites: int) -> str:
    drift = [
        f"(x{(i + 1) % sites + 1} - x{(i - 2) % sites + 1})*x{(i - 1) % sites + 1} - x{i + 1} + 8"
        for i in range(sites)
    ]
    mean = [round(2 + 3 * math.sin(1.3 * i), 2) for i in range(sites)]
    return (
        f"variables = {sites}\ndrift = {drift}\ndiffusion = 0.5\nt_end = 0.5\ntimes = [0.1, 0.3, 0.5]\n"
        f"initial = {{ mean = {mean}, variance = 0.1 }}"
    )


def simulate(library: ctypes.CDLL, problem: Fields, dim: int, paths: int, steps: int) -> Fields:
    start, rng = problem["initial"], np.random.default_rng(1)
    x = rng.standard_normal((paths // LANES, dim, LANES), np.float32) * np.float32(start["variance"] ** 0.5)
    x += np.resize(np.array(start["mean"], np.float32), dim)[:, None]
    found: Fields = {"mean": [], "covariance": []}
    counter = 0
    for begin, end in itertools.pairwise([0, *problem["times"]]):
        count = math.ceil(steps * (end - begin) / problem["t_end"])
        floats = [ctypes.c_float(value) for value in (begin, end, problem["diffusion"])]
        library.advance(
            ctypes.c_void_p(x.ctypes.data), len(x), *floats[:2], count, floats[2], ctypes.c_uint32(counter)
        )
        counter += count * x.size
        rows = x.transpose(1, 0, 2).reshape(dim, -1)
        found["mean"].append(rows.mean(1))
        found["covariance"].append(np.cov(rows))
    return found


def ensemble_row(job: str, text: str, drift: str, folder: Path) -> Row:
    result, seconds = ours(text, folder)
    dim, effort, built = len(result["variables"]), result["diagnostics"], folder / drift
    flags = ["-O3", "-march=native", "-mtune=generic", "-ffast-math", "-fPIC", f"-DDIM={dim}", f"-D{drift}"]
    # Linked apart, so that loading it does not change how this process rounds.
    run("gcc", *flags, "-c", Path(__file__).with_name("evolve_paths.c"), "-o", f"{built}.o")
    run("gcc", "-shared", f"{built}.o", "-o", f"{built}.so", "-lm")
    library = ctypes.CDLL(f"{built}.so")
    found, peer_seconds = timed(
        lambda: simulate(library, tomllib.loads(text), dim, effort["paths"], effort["steps"])
    )
    mean, covariance = gaps(result, found)
    note = (
        f"{effort['paths']:,} paths and {effort['steps']} steps; the means differ by {mean:.3f} and the covariances by "
        f"{covariance:.3f} of their scale; the peer gives no entropy"
    )
    return Row(job, "command", seconds, {"paths in C": peer_seconds}, note)


def rows() -> Iterator[Row]:
    ensembles = {
        "Lorenz-96 with 20 sites": (lorenz96(20), "LORENZ96"),
        "50 soft particles": ((ROOT / "examples" / "soft_particles.toml").read_text(), "SOFT_PARTICLES"),
    }
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1), np.errstate(all="ignore"):
        for name, case in GRIDS.items():
            if wanted(job := f"evolve, {name}, {len(case.drift)}-D"):
                yield grid_row(job, case, Path(folder))
        for name, (text, drift) in ensembles.items():
            if wanted(job := f"evolve, {name}"):
                yield ensemble_row(job, text, drift, Path(folder))
