"""Times the RWPO step beside PyTorch, JAX and KeOps, in float32 on all cores.

KeOps is slow on a CPU, and is timed only where `WASSERFLOW_KEOPS` is set.
A regime fixes the step size for a standard normal cloud: `dense` makes every pair matter, `medium`
is 16 times narrower, `steep` has βλ²h = 100, and `local` leaves a particle a few hundred neighbours
in two or three dimensions. Large clouds in those have better peers, which are in `rwpo_large`.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from timing import Row, best_of, build, criterion_seconds, median_seconds, program, run, wanted

BETA = 1.0
SHAPES = """128,4,dense 1024,10,dense 4096,16,dense 4096,64,dense 4096,128,dense
2000,700,dense 4096,16,medium 4096,64,medium 4096,16,steep"""

Cloud = NDArray[Any]
Step = Callable[[], Any]


def reference(z: Cloud, h: float, lam: float, rows: slice) -> Cloud:
    """The chosen rows of the step, from the definition, in float64."""
    z, beta = z.astype(np.float64), BETA
    shrunk = np.sign(z) * np.maximum(np.abs(z) - lam * h, 0)
    envelope = lam * np.abs(shrunk) + (shrunk - z) ** 2 / (2 * h)
    logits = beta / 2 * (envelope[None] - (z[rows, None] - z[None]) ** 2 / (2 * h))
    logits = logits.sum(-1, keepdims=True)
    weights = np.exp(logits - logits.max(1, keepdims=True))
    attended = (weights * z[None]).sum(1) / weights.sum(1)
    return z[rows] + (shrunk[rows] - attended) / 2


def torch_steps(cloud: Cloud, h: float, lam: float, with_keops: bool) -> dict[str, Step]:
    torch.set_flush_denormal(True)
    z = torch.from_numpy(cloud)
    n, d = z.shape
    scale = BETA / (2 * h)

    def shrunk_and_bias() -> tuple[torch.Tensor, torch.Tensor]:
        shrunk = F.softshrink(z, lam * h)
        envelope = lam * shrunk.abs() + (shrunk - z) ** 2 / (2 * h)
        return shrunk, BETA / 2 * envelope.sum(1)

    def finish(shrunk: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
        return z + (shrunk - attended) / 2

    def sdpa_mask() -> torch.Tensor:
        shrunk, bias = shrunk_and_bias()
        mask = (bias - scale / 2 * (z * z).sum(1))[None, None, None].expand(1, 1, n, n)
        x = z[None, None]
        return finish(shrunk, F.scaled_dot_product_attention(x, x, x, mask, scale=scale)[0, 0, :, :d])

    def sdpa_column() -> torch.Tensor:
        shrunk, bias = shrunk_and_bias()
        pad = (0, -(d + 1) % 8)
        q = F.pad(torch.cat([z, torch.ones_like(z[:, :1])], 1), pad)[None, None]
        k = F.pad(torch.cat([z, (bias / scale - (z * z).sum(1) / 2)[:, None]], 1), pad)[None, None]
        return finish(shrunk, F.scaled_dot_product_attention(q, k, k, scale=scale)[0, 0, :, :d])

    def keops() -> torch.Tensor:
        from pykeops.torch import LazyTensor

        shrunk, bias = shrunk_and_bias()
        zi, zj = LazyTensor(z[:, None]), LazyTensor(z[None])
        logits = LazyTensor(bias[None, :, None]) - scale / 2 * zi.sqdist(zj)
        return finish(shrunk, logits.sumsoftmaxweight(zj, dim=1))

    steps: dict[str, Step] = {"torch-sdpa-mask": sdpa_mask, "torch-sdpa-column": sdpa_column}
    if with_keops:
        steps["keops"] = keops
    return steps


def jax_steps(cloud: Cloud, h: float, lam: float) -> dict[str, Step]:
    scale = BETA / (2 * h)

    @jax.jit
    def step(z: jax.Array) -> jax.Array:
        n, d = z.shape
        shrunk = jnp.sign(z) * jnp.maximum(jnp.abs(z) - lam * h, 0)
        envelope = lam * jnp.abs(shrunk) + (shrunk - z) ** 2 / (2 * h)
        bias = BETA / 2 * envelope.sum(1) - scale / 2 * (z * z).sum(1)
        block = 256 if n % 256 == 0 else n
        attended = jax.lax.map(lambda q: jax.nn.softmax(scale * q @ z.T + bias) @ z, z.reshape(-1, block, d))
        return z + (shrunk - attended.reshape(n, d)) / 2

    z = jnp.asarray(cloud)
    return {"jax": lambda: step(z).block_until_ready()}


def command_seconds(cloud: Cloud, h: float, lam: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/cloud.npy", cloud)
        return median_seconds(lambda: run(program(), "step", path, "--step-size", h, "--lambda", lam))


def rows() -> Iterator[Row]:
    for shape in SHAPES.split():
        count, columns, regime = shape.split(",")
        n, d = int(count), int(columns)
        if not wanted(job := f"RWPO step, {n:,} × {d}, {regime}"):
            continue
        h, lam = {"dense": (d / 4, 0.5), "medium": (d / 64, 0.5), "steep": (1 / 9, 30.0)}[regime]
        cloud = np.random.default_rng(0).standard_normal((n, d), dtype=np.float32)
        expected = reference(cloud, h, lam, slice(8))
        timers: dict[str, Callable[[], float]] = {"ours": partial(criterion_seconds, build("rwpo"), shape)}
        for name, step in (
            torch_steps(cloud, h, lam, "WASSERFLOW_KEOPS" in os.environ) | jax_steps(cloud, h, lam)
        ).items():
            np.testing.assert_allclose(
                step()[:8].tolist(), expected, atol=1e-2, equal_nan=False, err_msg=name
            )
            timers[name] = partial(median_seconds, step)
        times = best_of(2, timers)
        yield Row(job, "Rust", times.pop("ours"), times)
        if shape == "1024,10,dense":
            yield Row(job, "command", command_seconds(cloud, h, lam), times, "a whole process, for one step")
