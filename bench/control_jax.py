"""Density control with diffusion in JAX, in float64 on one thread, by Adam, SOAP and L-BFGS.

    python bench/control_jax.py PROBLEM SECONDS [OPTIMISER:SETTING:UNITS:STEPS ...]

The policy is the one that `wasserflow control` trains: a tanh network for each step of a probability
flow, with exact determinants and scores. The setting is a learning rate, or L-BFGS's batch size.
With no units the policy is affine, as ours is at first.
Each run prints a line of JSON with `[CPU seconds, cost]` at eight marks of its budget. Compilation
and evaluation are not timed.
"""

from __future__ import annotations

import os

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ.update(JAX_ENABLE_X64="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NPROC="1")

import functools
import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import linalg, special
from scipy.stats import qmc

Array = Any
Net = dict[str, Array]
BATCH, DIFFUSION = 256, 0.2


@dataclass(frozen=True)
class Problem:
    """One of bench/control_problems."""

    mean: Array
    variance: float
    running: Callable[[Array], Array]
    terminal: Callable[[Array], Array]


ACROSS, ALONG = np.array([1, 1, 1, 1]) / 2, np.array([1, -1, 1, -1]) / 2
PROBLEMS = {
    "hill": Problem(
        np.array([-0.65, 0.85, -0.65, 0.85]),
        0.15,
        lambda x: 10 * jnp.exp(-((x @ ACROSS) ** 2 + (x @ ALONG) ** 2) / 0.5),
        lambda x: 2 * ((x @ ACROSS) ** 2 + (x @ ALONG - 1.5) ** 2),
    ),
    "quartic": Problem(
        np.full(10, 0.3),
        0.5,
        lambda x: jnp.zeros(len(x)),
        lambda x: x.sum(1) ** 4 / 100 + 0.5 * jnp.sum(x * x, 1),
    ),
}


def sobol(count: int, dim: int, seed: int) -> Array:
    z = special.ndtri(qmc.Sobol(dim, seed=seed).random(count).clip(1e-9, 1 - 1e-9))
    z = z - z.mean(0)
    return linalg.solve_triangular(np.linalg.cholesky(z.T @ z / len(z)), z.T, lower=True).T


@jax.custom_jvp
def inverse(m: Array) -> Array:
    """Gauss-Jordan with the particles on the last axis, which is far quicker than batched LAPACK."""
    for p in range(len(m)):
        is_pivot = (np.arange(len(m)) == p)[:, None]
        lead = jnp.where(is_pivot, 1.0, m[p]) / m[p, p]
        m = jnp.where(is_pivot[:, None], lead, jnp.where(is_pivot, 0.0, m) - m[:, p, None] * lead)
    return m


@inverse.defjvp
def inverse_jvp(m: tuple[Array], dm: tuple[Array]) -> tuple[Array, Array]:
    back = inverse(*m)
    left = jnp.sum(back[:, :, None] * dm[0], 1)
    return back, -jnp.sum(left[:, :, None] * back, 1)


def cost(p: Problem, net: Net, z: Array, parts: int = 1) -> Array:
    """The cost by the trapezoid rule, which is taken on so many `parts` of each straight step."""

    def step(state: tuple[Array, Array], own: tuple[Net, Array]) -> tuple[tuple[Array, Array], Array]:
        (x, s), (w, h) = state, own
        a = jnp.tanh(w["W"] @ x + w["b"])
        f, slope = w["V"] @ a + w["A"] @ x + w["c"], 1 - a * a
        outer = w["V"][:, None] * w["W"].T
        jacobian = w["A"][..., None] + (outer @ slope if len(a) else 0)

        def score(tau: Array) -> Array:
            back = inverse(jnp.eye(len(x))[..., None] + tau * jacobian)
            if not len(a):
                return back[..., 0].T @ s
            r = s + 2 * tau * w["W"].T @ (a * slope * jnp.einsum("jim,ijn->mn", outer, back))
            return jnp.sum(back * r[:, None], 0)

        scores = [s, *(score(h * (n + 1) / parts) for n in range(parts))]
        rates = [
            jnp.mean(0.5 * jnp.sum((f + DIFFUSION * now) ** 2, 0) + p.running((x + h * n / parts * f).T))
            for n, now in enumerate(scores)
        ]
        return (x + h * f, scores[-1]), h * (sum(rates) - (rates[0] + rates[-1]) / 2) / parts

    deviation, shares = np.sqrt(p.variance), np.linspace(0, 1, len(net["c"]) + 1)
    lengths = np.diff(shares - 0.8 * np.sin(2 * np.pi * shares) / (2 * np.pi))
    (x, _), costs = jax.lax.scan(step, ((p.mean + deviation * z).T, -z.T / deviation), (net, lengths))
    return costs.sum() + jnp.mean(p.terminal(x.T))


class Training:
    def __init__(self, p: Problem, width: int, steps: int) -> None:
        dim, rng = len(p.mean), np.random.default_rng(0)
        net = {"W": rng.normal(size=(width, dim)) / np.sqrt(dim), "b": 0.5 * rng.normal(size=(width, 1))}
        net |= {"V": np.zeros((dim, width)), "c": np.zeros((dim, 1)), "A": np.zeros((dim, dim))}
        net = {name: np.repeat(array[None], steps, 0) for name, array in sorted(net.items())}
        self.shapes = [array.shape for array in net.values() if array.size]
        theta, unravel = ravel_pytree(net)
        self.theta, self.dim, self.progress = np.array(theta), dim, 0.0
        self.both = jax.jit(jax.value_and_grad(lambda theta, z: cost(p, unravel(theta), z)))
        self.evaluate = jax.jit(lambda theta, z: cost(p, unravel(theta), z, 2))
        self.pool = [sobol(BATCH, dim, seed) for seed in range(64)]

    def gradient(self, theta: Array, count: int) -> Array:
        return np.asarray(self.both(theta, self.pool[count % len(self.pool)])[1])

    def cosine(self) -> float:
        return 0.5 * (1 + float(np.cos(np.pi * min(self.progress, 1.0))))


def adam(run: Training, rate: float) -> Iterator[Array]:
    theta, mean, square, count = run.theta, 0.0, 0.0, 0
    while count := count + 1:
        g = run.gradient(theta, count)
        mean, square = 0.9 * mean + 0.1 * g, 0.99 * square + 0.01 * g * g
        step = mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.99**count)) + 1e-8)
        theta = theta - rate * run.cosine() * step
        yield theta


def soap(run: Training, rate: float) -> Iterator[Array]:
    theta, beta, count = run.theta, 0.95, 0
    states: list[dict[str, Array]] = [dict.fromkeys("LRmv", 0.0) for _ in run.shapes]
    ends = np.cumsum([np.prod(shape) for shape in run.shapes])[:-1]
    while count := count + 1:
        steps = []
        for s, shape, flat in zip(
            states, run.shapes, np.split(run.gradient(theta, count), ends), strict=True
        ):
            g = flat.reshape(shape)
            s["L"], s["R"] = beta * s["L"] + g @ g.mT, beta * s["R"] + g.mT @ g
            if count % 10 == 1:
                s["U"], s["Q"] = np.linalg.eigh(s["L"])[1], np.linalg.eigh(s["R"])[1]
            u, q, bias = s["U"], s["Q"], 1 - beta**count
            s["m"], s["v"] = beta * s["m"] + (1 - beta) * g, beta * s["v"] + (1 - beta) * (u.mT @ g @ q) ** 2
            step = (u.mT @ s["m"] @ q / bias) / (np.sqrt(s["v"] / bias) + 1e-8)
            steps.append((u @ step.clip(-3, 3) @ q.mT).ravel())
        theta = theta - rate * run.cosine() * np.concatenate(steps)
        yield theta


def lbfgs(run: Training, batch: float) -> Iterator[Array]:
    z, theta = sobol(int(batch), run.dim, 0), run.theta
    pairs: list[tuple[Array, Array]] = []
    f, g = map(np.asarray, run.both(theta, z))
    while True:
        d, shares = g.copy(), []
        for s, y in reversed(pairs):
            shares.append(s @ d / (s @ y))
            d -= shares[-1] * y
        d *= pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] @ pairs[-1][1]) if pairs else 1 / np.linalg.norm(g)
        for (s, y), share in zip(pairs, reversed(shares), strict=True):
            d += (share - y @ d / (s @ y)) * s
        for length in 0.5 ** np.arange(20):
            f1, g1 = map(np.asarray, run.both(theta - length * d, z))
            if f1 <= f - 1e-4 * length * (g @ d):
                if d @ (g1 - g) < 0:
                    pairs = [*pairs, (-length * d, g1 - g)][-30:]
                theta, f, g = theta - length * d, f1, g1
                break
        yield theta


def main(name: str, seconds: float, runs: list[str]) -> None:
    training = functools.cache(lambda *sizes: Training(PROBLEMS[name], *map(int, sizes)))
    unseen = sobol(8192, len(PROBLEMS[name].mean), 987654)
    for word in runs:
        optimiser, setting, *sizes = word.split(":")
        run = training(*sizes)
        run.progress = 0.0
        optimise = {"adam": adam, "soap": soap, "lbfgs": lbfgs}[optimiser]
        # The first iterate compiles, so it is thrown away.
        next(optimise(run, float(setting)))
        iterates = optimise(run, float(setting))
        theta, spent, marks = run.theta, 0.0, []
        for mark in np.linspace(0, seconds, 9)[1:]:
            while spent < mark:
                start = time.process_time()
                theta = next(iterates)
                spent += time.process_time() - start
                run.progress = spent / seconds
            marks.append([round(spent, 3), round(float(run.evaluate(theta, unseen)), 4)])
        print(json.dumps({"run": word, "marks": marks}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3:])
