"""Time the layers of `wasserflow.torch`, forward and backward, beside plain PyTorch in float32."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F
import wasserflow.torch as layers
from timing import Row, best_of, median_seconds, wanted
from torch import Tensor

SHAPES = [(256, 32, 16), (16, 256, 32), (1, 4096, 64)]
LAMBDA, CHUNK = 0.5, 64

Layer = Callable[..., Sequence[Tensor]]


def rwpo(z: Tensor, fused: bool) -> list[Tensor]:
    h = z.shape[-1] / 4
    shrunk = F.softshrink(z, LAMBDA * h)
    bias = -(shrunk * shrunk).sum(-1, keepdim=True) / 2
    if fused:
        pad = (0, -(z.shape[-1] + 1) % 8)
        q, k = (F.pad(torch.cat([z, last], -1), pad)[None] for last in (torch.ones_like(bias), bias))
        attended = F.scaled_dot_product_attention(q, k, k, scale=0.5 / h)[0, ..., : z.shape[-1]]
    else:
        attended = torch.baddbmm(bias.mT / (2 * h), z / (2 * h), z.mT).softmax(-1) @ z
    return [z + (shrunk - attended) / 2]


def counts(x: Tensor, causal: bool) -> Tensor | int:
    return torch.arange(1, x.shape[1] + 1)[:, None] if causal else x.shape[1]


def softmax_forces(x: Tensor, y: Tensor, a: Tensor, b: Tensor, u: Tensor, causal: bool) -> list[Tensor]:
    m, n = (x @ a @ x.mT).exp(), counts(x, causal)
    m = m.tril() if causal else m
    z, by, v = m.sum(-1, keepdim=True) / n, y @ b.T, x @ u.T
    r = (y * by).sum(-1, keepdim=True) / (2 * z * z)
    plain, weighted = (m @ torch.cat([v, r * v], -1) / n).chunk(2, -1)
    return [by / z, (1 + r) * plain + weighted]


def linear_forces(x: Tensor, y: Tensor, a: Tensor, v: Tensor, causal: bool) -> list[Tensor]:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if not causal:
            return q @ (k.mT @ v / x.shape[1])
        if x.shape[1] <= CHUNK:
            return (q @ k.mT).tril() @ v / counts(x, True)
        q, k, v = (t.unflatten(1, (-1, CHUNK)) for t in (q, k, v))
        own = k.mT @ v
        return (q @ (own.cumsum(1) - own) + (q @ k.mT).tril() @ v).flatten(1, 2) / counts(x, True)

    ax = x @ a.T
    return [attend(ax, x, y), x @ v.T - attend(y, y, ax)]


def both_ways(layer: Layer, inputs: list[Tensor], adjoint: Tensor) -> list[Tensor]:
    results = layer(*inputs)
    return [*results, *torch.autograd.grad(results, inputs, [adjoint] * len(results))]


def compare(job: str, inputs: list[Tensor], ours: Layer, peers: dict[str, Layer]) -> Row:
    adjoint = torch.randn_like(inputs[0])
    calls = {name: partial(both_ways, layer, inputs, adjoint) for name, layer in ({"": ours} | peers).items()}
    for call in calls.values():
        for got, expected in zip(call(), calls[""](), strict=True):
            torch.testing.assert_close(got, expected, rtol=0, atol=2e-3 * expected.abs().max().item())
    seconds = best_of(2, {name: partial(median_seconds, call, 0.15) for name, call in calls.items()})
    return Row(job, "Python", seconds.pop(""), seconds)


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    for b, n, d in SHAPES:
        clouds = [torch.randn(b, n, d, requires_grad=True) for _ in range(2)]
        matrices = [(0.5 / d * torch.randn(d, d)).requires_grad_() for _ in range(3)]
        if wanted(job := f"torch, RWPO, {b} x {n} x {d}"):
            peers: dict[str, Layer] = {"SDPA": partial(rwpo, fused=True), "dense": partial(rwpo, fused=False)}
            yield compare(job, clouds[:1], lambda z: [layers.rwpo(z, z.shape[-1] / 4, l1=LAMBDA)], peers)
        forces: list[tuple[str, Layer, Layer, list[Tensor]]] = [
            ("softmax", layers.softmax_forces, softmax_forces, matrices),
            ("linear", layers.linear_forces, linear_forces, matrices[:2]),
        ]
        for name, ours, peer, used in forces:
            for causal in (False, True):
                if wanted(job := f"torch, {'causal ' * causal}{name} forces, {b} x {n} x {d}"):
                    plain: Layer = partial(peer, causal=causal)
                    yield compare(job, clouds + used, partial(ours, causal=causal), {"PyTorch": plain})
