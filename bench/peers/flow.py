"""One update of a generative flow, beside the same model and loss in PyTorch.

An update pushes two cohorts through all layers, takes the sliced Wasserstein distance to quantiles
that were found beforehand, pulls the gradient back, clips it and applies Adam. The peer batches
its cohorts, and is timed with explicit attention weights and with fused attention.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import Row, best_of, median_seconds, program, run, wanted
from torch import Tensor

COHORTS = 2
# Dimension, cohort, and the updates that ours is timed over.
SIZES = [(2, 256, 600), (16, 256, 200), (48, 1024, 25)]


def rwpo(z: Tensor, step: float, penalty: Tensor, beta: float, fused: bool) -> Tensor:
    shrunk = z - torch.clamp(z, -penalty * step, penalty * step)
    sharpness = beta / (4 * step)
    bias = -sharpness * shrunk.square().sum(-1).unsqueeze(-2)
    if fused:
        # The bias joins the keys as one more coordinate, since a mask has no fused gradient.
        query = torch.cat([2 * sharpness * z, torch.ones_like(bias.mT)], -1).unsqueeze(1)
        key = torch.cat([z, bias.mT], -1).unsqueeze(1)
        mean = torch.nn.functional.scaled_dot_product_attention(query, key, key, scale=1.0)[:, 0, :, :-1]
    else:
        mean = torch.baddbmm(bias, z, z.mT, alpha=2 * sharpness).softmax(-1) @ z
    return z + 0.5 * (shrunk - mean)


def update(model: dict[str, Any], points: Tensor, fused: bool) -> Callable[[], None]:
    """One update of the model that our run reported."""
    dim, width, cohort, step = model["dim"], model["width"], model["cohort"], 1 / model["layers"]
    layers = [
        [torch.randn(width, dim) / dim**0.5, torch.randn(width), torch.zeros(width, 1)]
        + [torch.zeros(dim, dim), torch.zeros(dim)]
        for _ in range(model["layers"])
    ]
    parameters = [array.requires_grad_() for layer in layers for array in layer]
    assert sum(array.numel() for array in parameters) == model["parameters"]
    optimiser = torch.optim.AdamW(parameters, lr=1e-3, betas=(0.9, 0.99), weight_decay=0, fused=True)
    directions = torch.nn.functional.normalize(torch.randn(COHORTS, model["directions"], dim), dim=-1)
    ranks = ((torch.arange(cohort) + 2 / 3) / (cohort + 1 / 3) * len(points)).long()
    quantiles = (directions @ points.T).sort().values[..., ranks]
    penalty = torch.tensor(model["lambda"])

    def call() -> None:
        x = torch.randn(COHORTS, cohort, dim)
        for units, b, w, a, c in layers:
            slopes = torch.nn.functional.linear(x, units, b).tanh()
            velocity = slopes @ (units * w) + torch.nn.functional.linear(x, 0.5 * (a + a.T), c)
            x = rwpo(x.add(velocity, alpha=step), step, penalty, model["beta"], fused)
        loss = torch.nn.functional.l1_loss((directions @ x.mT).sort().values, quantiles)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()

    return call


def ours(data: Path, cohort: int, steps: int) -> dict[str, Any]:
    command = [program(), "flow", "train", data, "--cohort", cohort, "--steps", steps, "--json"]
    summary: dict[str, Any] = json.loads(run(*command, "--out", data.parent, statuses=(0, 3)).output)
    return summary


def our_seconds(data: Path, cohort: int, steps: int) -> float:
    return float(ours(data, cohort, steps)["seconds_per_step"])


def rows() -> Iterator[Row]:
    # Tiny attention weights are subnormal, which would slow the peer several times.
    torch.set_flush_denormal(True)
    rng = np.random.default_rng(0)
    for dim, cohort, steps in SIZES:
        if not wanted(job := f"flow, an update, d = {dim}, cohorts of {cohort}"):
            continue
        shape = (2000, dim)
        points = np.where(rng.random(shape) < 0.5, rng.normal(0, 1.4, shape), rng.laplace(0, 0.1, shape))
        with tempfile.TemporaryDirectory() as folder:
            np.save(data := Path(folder) / "data.npy", points)
            peer = partial(update, ours(data, cohort, 1), torch.tensor(points, dtype=torch.float32))
            timers: dict[str, Callable[[], float]] = {
                "ours": partial(our_seconds, data, cohort, steps),
                "PyTorch": partial(median_seconds, peer(False)),
                "PyTorch, fused attention": partial(median_seconds, peer(True)),
            }
            times = best_of(2, timers)
        yield Row(job, "command", times.pop("ours"), times)
