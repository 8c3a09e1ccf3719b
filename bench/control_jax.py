"""Density control in JAX: one network for all steps, in float64 on one thread, with five optimisers.

    python bench/control_jax.py PROBLEM OPTIMISER SECONDS

Prints `[CPU seconds, gap]` at eight marks of the budget. Compilation and evaluation are not timed.
The damping, the curvatures and the sizes are tuned to each problem.
"""

from __future__ import annotations

import os

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ.update(JAX_ENABLE_X64="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", NPROC="1")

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
STEPS = 8
H = 1 / STEPS
TRAPEZOID = H * np.r_[0.5, np.ones(STEPS - 1), 0.5]


@dataclass(frozen=True)
class Problem:
    mean: Array
    variance: float
    running: Callable[[Array], Array]
    terminal: Callable[[Array], Array]
    entropy: tuple[float, float]
    curvature: tuple[float, float]
    optimum: float
    width: int
    batch: int
    fixed_batch: int
    gram_batch: int
    products: int
    least_damping: tuple[float, float]


def passage(dim: int, entropy: float, optimum: float, *tuning: Any) -> Problem:
    mean = 3.0 * np.eye(dim)[1]
    return Problem(
        mean,
        0.3,
        lambda x: 50 / (np.pi * np.sqrt(2)) * jnp.exp(-0.5 * x[..., 0] ** 2 - x[..., 1] ** 2),
        lambda x: 5 * (jnp.sum((x + mean) ** 2, -1) / 0.6 + 0.5 * dim * np.log(0.6 * np.pi)),
        (entropy, 5.0),
        (1.0, 5 / 0.3),
        optimum,
        *tuning,
    )


PROBLEMS = {
    "lq": Problem(
        np.array([-1.0, 1.0]), 0.25,
        lambda x: 0.5 * x**2 @ np.array([1.0, 4.0]),
        lambda x: 0.5 * (x - np.array([2.0, -1.0])) ** 2 @ np.array([4.0, 8.0]),
        (0.0, 0.0), (2.5, 6.0), 6.5614270285, 16, 128, 128, 64, 20, (1e-8, 1e-8),
    ),
    "obstacle": passage(2, 0.0, 19.6935, 32, 256, 1024, 64, 20, (1e-3, 1e-2)),
    "crowd": passage(100, 0.01, 18.8722, 16, 256, 2048, 256, 10, (1.0, 0.1)),
}  # fmt: skip


def whitened(z: Array) -> Array:
    z = z - z.mean(0)
    return linalg.solve_triangular(np.linalg.cholesky(z.T @ z / len(z)), z.T, lower=True).T


def sobol(count: int, dim: int, seed: int) -> Array:
    return whitened(special.ndtri(qmc.Sobol(dim, seed=seed).random(count).clip(1e-9, 1 - 1e-9)))


@jax.custom_jvp
def log_det(m: Array) -> Array:
    return jnp.linalg.slogdet(m)[1]


@log_det.defjvp
def log_det_jvp(m: tuple[Array], dm: tuple[Array]) -> tuple[Array, Array]:
    return log_det(*m), jnp.einsum("...ij,...ji->...", jnp.linalg.inv(*m), *dm)


def trajectory(p: Problem, net: Net, z: Array) -> tuple[Array, Array]:
    w, v, dim = net["W"], net["V"], z.shape[1]
    e = jnp.eye(dim) + H * net["A"]
    k, base = (w @ jnp.linalg.solve(e, v), log_det(e)) if dim > 2 else (0.0, 0.0)

    def step(state: tuple[Array, Array], t: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        a = jnp.tanh(state[0] @ w.T + net["b"] + t * net["u"])
        slope = 1 - a * a
        if dim == 2:
            c0, c1 = (e[:, j] + H * (slope * w[:, j]) @ v.T for j in range(2))
            volume = jnp.log(jnp.abs(c0[:, 0] * c1[:, 1] - c0[:, 1] * c1[:, 0]))
        else:
            volume = base + log_det(jnp.eye(len(w)) + H * slope[..., None] * k)
        state = (state[0] @ e.T + H * (a @ v.T + net["c"]), state[1] - volume)
        return state, state

    start = (
        p.mean + np.sqrt(p.variance) * z,
        -0.5 * (jnp.sum(z * z, 1) + dim * np.log(2 * np.pi * p.variance)),
    )
    x, log = jax.lax.scan(step, start, H * jnp.arange(STEPS))[1]
    return jnp.concatenate([start[0][None], x]), jnp.concatenate([start[1][None], log])


def path_cost(p: Problem, x: Array, log: Array) -> Array:
    kinetic = 0.5 / H * jnp.sum(jnp.diff(x, axis=0) ** 2, (0, 2))
    running = TRAPEZOID @ (p.running(x) + p.entropy[0] * log)
    return jnp.mean(kinetic + running + p.terminal(x[-1]) + p.entropy[1] * log[-1])


def scores(p: Problem, net: Net, x: Array) -> Array:
    w, v = net["W"], net["V"]
    inverse = jnp.linalg.inv(jnp.eye(x.shape[2]) + H * net["A"])
    k = w @ inverse @ v

    def step(s: Array, node: tuple[Array, Array]) -> tuple[Array, Array]:
        a = jnp.tanh(node[0] @ w.T + net["b"] + node[1] * net["u"])
        slope, bend = 1 - a * a, -2 * a * (1 - a * a)
        if x.shape[2] == 2:
            m = jnp.eye(2) + H * (
                net["A"] + (slope @ jnp.einsum("im,mj->mij", v, w).reshape(-1, 4)).reshape(-1, 2, 2)
            )
            back = jnp.stack([m[:, 1, 1], -m[:, 0, 1], -m[:, 1, 0], m[:, 0, 0]], 1)
            back /= (m[:, 0, 0] * m[:, 1, 1] - m[:, 0, 1] * m[:, 1, 0])[:, None]
            r = s - H * (bend * (back @ jnp.einsum("mi,jm->ijm", w, v).reshape(4, -1))) @ w
            s = r[:, :1] * back[:, :2] + r[:, 1:] * back[:, 2:]
        else:
            back = jnp.linalg.inv(jnp.eye(len(k)) + H * slope[..., None] * k)
            r = (s - H * (bend * jnp.einsum("jk,nkj->nj", k, back)) @ w) @ inverse
            s = r - H * (slope * jnp.einsum("nj,njk->nk", r @ v, back)) @ (w @ inverse)
        return s, s

    first = (p.mean - x[0]) / p.variance
    return jnp.concatenate([first[None], jax.lax.scan(step, first, (x[:-1], H * jnp.arange(STEPS)))[1]])


class Run:
    def __init__(self, p: Problem, batch: int, score: bool) -> None:
        dim, rng = len(p.mean), np.random.default_rng(0)
        net = {"W": rng.normal(size=(p.width, dim)) / np.sqrt(dim) * (1.0 if dim == 2 else 0.1)}
        net |= {"b": 0.5 * rng.normal(size=p.width), "u": rng.normal(size=p.width)}
        net |= {"V": np.zeros((dim, p.width)), "c": np.zeros(dim), "A": np.zeros((dim, dim))}
        self.theta, self.unravel = ravel_pytree(net)
        self.p, self.score, self.shape, self.rng = p, score, (batch, dim), np.random.default_rng(1)
        self.pool = [sobol(batch, dim, seed) for seed in range(32)] if dim == 2 else []
        self.count, self.progress = 0, 0.0

    def batch(self) -> Array:
        self.count += 1
        return self.pool[self.count % 32] if self.pool else whitened(self.rng.normal(size=self.shape))

    def cosine(self) -> float:
        return 0.5 * (1 + float(np.cos(np.pi * min(self.progress, 1.0))))

    def positions(self, theta: Array, z: Array) -> Array:
        return trajectory(self.p, self.unravel(theta), z)[0]

    def cost(self, theta: Array, z: Array) -> Array:
        return path_cost(self.p, *trajectory(self.p, self.unravel(theta), z))

    def gradient(self, theta: Array, z: Array) -> Array:
        if not self.score:
            return jax.grad(self.cost)(theta, z)
        x, pull = jax.vjp(lambda theta: self.positions(theta, z), theta)
        s = scores(self.p, self.unravel(theta), x)
        return pull(jax.grad(lambda x: path_cost(self.p, x, jnp.sum(s * x, -1)))(x))[0]

    def precondition(self, theta: Array, z: Array, g: Array, damping: Array) -> Array:
        p, difference = self.p, np.diff(np.eye(STEPS + 1), axis=0)
        metric = difference.T @ difference / H + np.diag(p.curvature[0] * TRAPEZOID)
        metric[-1, -1] += p.curvature[1]
        push = jax.linearize(lambda theta: self.positions(theta, z[: p.gram_batch]), theta)[1]
        pull = jax.linear_transpose(push, theta)

        def iterate(state: tuple[Array, ...]) -> tuple[Array, ...]:
            i, x, r, d, size = state
            image = pull(jnp.tensordot(metric, push(d), 1) / p.gram_batch)[0] + damping * d
            length = size / (d @ image)
            r = r - length * image
            return i + 1, x + length * d, r, r + (r @ r) / size * d, r @ r

        start: tuple[Array, ...] = (0, 0 * g, g, g, g @ g)
        return jax.lax.while_loop(lambda s: (s[0] < p.products) & (s[4] > 1e-4 * (g @ g)), iterate, start)[1]


def adamw(run: Run) -> Iterator[Array]:
    @jax.jit
    def update(
        theta: Array, mean: Array, square: Array, z: Array, rate: float, count: int
    ) -> tuple[Array, ...]:
        g = run.gradient(theta, z)
        mean, square = 0.9 * mean + 0.1 * g, 0.99 * square + 0.01 * g * g
        step = mean / (1 - 0.9**count) / (jnp.sqrt(square / (1 - 0.99**count)) + 1e-8)
        return theta - rate * (step + 1e-4 * theta), mean, square

    theta, mean, square = run.theta, 0 * run.theta, 0 * run.theta
    while True:
        theta, mean, square = update(theta, mean, square, run.batch(), 0.02 * run.cosine(), run.count)
        yield theta


def soap(run: Run) -> Iterator[Array]:
    matrices = jax.jit(
        lambda *at: [g.reshape(len(g), -1) for g in jax.tree.leaves(run.unravel(run.gradient(*at)))]
    )
    theta, beta = np.array(run.theta), 0.95
    states: list[dict[str, Array]] = [dict.fromkeys("LRmv", 0.0) for _ in range(6)]
    while True:
        steps = []
        for s, g in zip(states, map(np.asarray, matrices(theta, run.batch())), strict=True):
            s["L"], s["R"] = beta * s["L"] + g @ g.T, beta * s["R"] + g.T @ g
            if run.count % 10 == 1:
                s["U"], s["Q"] = np.linalg.eigh(s["L"])[1], np.linalg.eigh(s["R"])[1]
            u, q, bias = s["U"], s["Q"], 1 - beta**run.count
            s["m"], s["v"] = beta * s["m"] + (1 - beta) * g, beta * s["v"] + (1 - beta) * (u.T @ g @ q) ** 2
            step = (u.T @ s["m"] @ q / bias) / (np.sqrt(s["v"] / bias) + 1e-8)
            steps.append((u @ step.clip(-3, 3) @ q.T).ravel())
        theta = theta - 0.02 * run.cosine() * np.concatenate(steps)
        yield theta


def lbfgs(run: Run) -> Iterator[Array]:
    both, z, theta = jax.jit(jax.value_and_grad(run.cost)), run.batch(), np.array(run.theta)
    pairs: list[tuple[Array, Array]] = []
    f, g = map(np.asarray, both(theta, z))
    while True:
        d, shares = g.copy(), []
        for s, y in reversed(pairs):
            shares.append(s @ d / (s @ y))
            d -= shares[-1] * y
        d *= pairs[-1][0] @ pairs[-1][1] / (pairs[-1][1] @ pairs[-1][1]) if pairs else 1 / np.linalg.norm(g)
        for (s, y), share in zip(pairs, reversed(shares), strict=True):
            d += (share - y @ d / (s @ y)) * s
        for length in 0.5 ** np.arange(20):
            f1, g1 = map(np.asarray, both(theta - length * d, z))
            if f1 <= f - 1e-4 * length * (g @ d):
                if d @ (g1 - g) < 0:
                    pairs = [*pairs, (-length * d, g1 - g)][-30:]
                theta, f, g = theta - length * d, f1, g1
                break
        yield theta


def natural(run: Run) -> Iterator[Array]:
    @jax.jit
    def direction(theta: Array, z: Array, damping: float) -> tuple[Array, Array, Array]:
        f, g = (
            (run.cost(theta, z), run.gradient(theta, z))
            if run.score
            else jax.value_and_grad(run.cost)(theta, z)
        )
        d = run.precondition(theta, z, g, damping)
        return f, g @ d, d

    cost, theta, damping = jax.jit(run.cost), np.array(run.theta), 1.0
    while True:
        z, shrink = run.batch(), min(1.0, 2 * run.cosine()) if run.p.entropy[1] else 1.0
        f, slope, d = map(np.asarray, direction(theta, z, damping))
        if run.score:
            d, shrink = 0.5 * shrink * d, 1.0
        for length in 0.5 ** np.arange(8):
            drop = f - float(cost(theta - length * d, z))
            if drop >= (-0.1 if run.score else 1e-4 * length * slope):
                theta = theta - length * shrink * d
                break
        if run.score:
            damping *= 4.0 if length < 1 else 0.9
        else:
            damping *= 2.0 if length < 1 or drop < slope / 8 else 0.5 if drop > slope / 4 else 1.0
        damping = max(damping, run.p.least_damping[run.score])
        yield theta


def main(name: str, optimiser: str, seconds: float) -> None:
    p, method = PROBLEMS[name], optimiser.removesuffix("-score")
    run = Run(p, p.fixed_batch if method == "lbfgs" else p.batch, method != optimiser)
    iterates = {"adamw": adamw, "soap": soap, "lbfgs": lbfgs, "natural": natural}[method](run)
    unseen, evaluate = sobol(16384 if len(p.mean) == 2 else 4096, len(p.mean), 987654), jax.jit(run.cost)
    ready: Callable[[Array], Array] = jax.block_until_ready
    theta, spent, marks = ready(next(iterates)), 0.0, []
    for mark in np.linspace(0, seconds, 9)[1:]:
        while spent < mark:
            start = time.process_time()
            theta = ready(next(iterates))
            spent += time.process_time() - start
            run.progress = spent / seconds
        marks.append([spent, float(evaluate(theta, unseen)) - p.optimum])
    print(json.dumps(marks))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
