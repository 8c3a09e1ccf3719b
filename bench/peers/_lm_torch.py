"""The language model of docs/lm.md in plain PyTorch, with its scalars held fixed. Prints the seconds of a training step.

Its arguments are the kind, `eager` or `compiled`, and the vocabulary, layers, width, context and batch.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
import torch_forces
from timing import median_seconds
from torch import Tensor

STEP, FRICTION, MOMENTUM = 0.1, 0.8, 0.9

Weights = dict[str, Tensor]


def normed(x: Tensor, gain: Tensor) -> Tensor:
    return F.layer_norm(x, gain.shape, gain)


def mlp(w: Weights, x: Tensor) -> Tensor:
    return F.gelu(normed(x, w["mlp gain"]) @ w["up"]) @ w["down"]


def transformer(w: Weights, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    q, k, v = (normed(x, w["x gain"]) @ w["qkv"]).chunk(3, -1)
    x = x + torch_forces.heads(True, q, k, v, x) @ w["out"]
    return x + mlp(w, x), y


def linear_forces(w: Weights, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    ax, vx = (x @ w["av"]).chunk(2, -1)
    return torch_forces.linear(True, ax, x, y, x), vx - torch_forces.linear(True, y, y, ax, x)


def softmax_forces(w: Weights, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    q, k, v = (x @ w["qkv"]).chunk(3, -1)
    pairs = (q / (torch_forces.HEADS * x.shape[-1]) ** 0.5 @ k.mT).exp().tril() / torch_forces.counts(True, x)
    mass, by = pairs.sum(-1, keepdim=True), y @ w["mobility"]
    half_r = (y * by).sum(-1, keepdim=True) / (2 * mass * mass)
    return by / mass, pairs * (1 + half_r + half_r.mT) @ v @ w["out"]


def sympformer(
    forces: Callable[[Weights, Tensor, Tensor], tuple[Tensor, Tensor]], w: Weights, x: Tensor, y: Tensor
) -> tuple[Tensor, Tensor]:
    velocity, force = forces(w, normed(x, w["x gain"]), y)
    x, y = x + STEP * velocity, normed(FRICTION * (y + STEP * force), w["y gain"])
    y = normed(MOMENTUM * y + mlp(w, x + MOMENTUM * y), w["z gain"])
    return x + y, y


def main() -> None:
    kind, mode = sys.argv[1:3]
    vocabulary, depth, d, context, batch = map(int, sys.argv[3:])
    columns = {"qkv": 3 * d, "av": 2 * d, "out": d, "mobility": d, "up": 4 * d}
    shapes = {name: (d, count) for name, count in columns.items()} | {"down": (4 * d, d)}
    shapes |= {f"{s} tokens": (vocabulary, d) for s in "xy"} | {f"{s} places": (context, d) for s in "xy"}

    class Lazy(Weights):
        """Makes each parameter when it is first used, so that a block has only its own."""

        def __missing__(self, name: str) -> Tensor:
            start = 0.02 * torch.randn(shapes[name]) if name in shapes else torch.ones(d)
            return self.setdefault(name, start.requires_grad_())

    def loss(text: Tensor, ends: Weights, *layers: Weights) -> Tensor:
        x = y = F.embedding(text[:, :-1], ends["x tokens"]) + ends["x places"]
        if kind != "baseline":
            y = F.embedding(text[:, :-1], ends["y tokens"]) + ends["y places"]
        forces = linear_forces if kind == "linear" else softmax_forces
        for w in layers:
            x, y = transformer(w, x, y) if kind == "baseline" else sympformer(forces, w, x, y)
        logits = F.linear(normed(x, ends["gain"]), ends["x tokens"])
        return F.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())

    text, made = torch.randint(vocabulary, (batch, context + 1)), [Lazy() for _ in range(1 + depth)]
    loss(text[:1], *made)
    groups = [dict(group) for group in made]
    parameters = [parameter for group in groups for parameter in group.values()]
    adam = torch.optim.AdamW(parameters, 1e-4, fused=True)
    objective = torch.compile(loss) if mode == "compiled" else loss

    def update() -> None:
        objective(text, *groups).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
        adam.step()
        adam.zero_grad()

    print(median_seconds(update, 1.5))


if __name__ == "__main__":
    main()
