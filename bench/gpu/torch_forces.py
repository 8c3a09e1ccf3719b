"""The softmax force, linear attention and multi-head attention in PyTorch, on [batch, token, coordinate]."""

from __future__ import annotations

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

HEADS, CHUNK = 4, 64

Attention = Callable[[bool, Tensor, Tensor, Tensor, Tensor], Tensor]


def counts(causal: bool, q: Tensor) -> Tensor | int:
    rows = q.shape[1]
    return torch.arange(1, rows + 1, device=q.device, dtype=q.dtype)[:, None] if causal else rows


def force(causal: bool, q: Tensor, k: Tensor, v: Tensor, kappa: Tensor) -> Tensor:
    weights = (q @ k.mT).exp()
    weights = (weights.tril() if causal else weights) / counts(causal, q)
    r = kappa / weights.sum(2, keepdim=True) ** 2
    plain, weighted = (weights @ torch.cat([v, r * v], 2)).chunk(2, 2)
    return plain + (r * plain + weighted) / 2


def force_by_flash(causal: bool, q: Tensor, k: Tensor, v: Tensor, kappa: Tensor) -> Tensor:
    """Two fused attentions. PyTorch gives their log-sum-exp no gradient, so this cannot train."""
    q, k, v, kappa = (x[:, None] for x in (q, k, v, kappa))
    if q.is_cuda:
        fused = torch.ops.aten._scaled_dot_product_efficient_attention
        plain, total, *_ = fused(q, k, v, None, True, is_causal=causal, scale=1.0)
    else:
        fused = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        plain, total = fused(q, k, v, is_causal=causal, scale=1.0)
    z = (total[:, :, : q.shape[2], None].exp() / counts(causal, q[:, 0])).to(q.dtype)
    r = kappa / z**2
    weighted = F.scaled_dot_product_attention(q, k, r * v, is_causal=causal, scale=1.0)
    return (z * (plain + (r * plain + weighted) / 2))[:, 0]


def linear(causal: bool, q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
    return ((q @ k.mT).tril() @ v if causal else q @ (k.mT @ v)) / counts(causal, q)


def linear_in_chunks(causal: bool, q: Tensor, k: Tensor, v: Tensor, kappa: Tensor) -> Tensor:
    if not causal or q.shape[1] % CHUNK:
        return linear(causal, q, k, v, kappa)
    a, b, c = (torch.unflatten(x, 1, (-1, CHUNK)) for x in (q, k, v))
    sums = b.mT @ c
    return (a @ (sums.cumsum(1) - sums) + (a @ b.mT).tril() @ c).flatten(1, 2) / counts(causal, q)


def heads(causal: bool, q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
    q, k, v = (torch.unflatten(x, 2, (HEADS, -1)).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)


def call(attention: Attention, train: bool, *inputs: Tensor) -> Tensor:
    """From q, k, v, the output's adjoint and κ: the unmasked output, or the causal one's gradient in k."""
    q, k, v, out_bar, kappa = inputs
    if not train:
        return attention(False, q, k, v, kappa)
    leaves = [x.detach().requires_grad_() for x in (q, k, v, kappa)]
    return torch.autograd.grad(attention(True, *leaves), leaves, out_bar, allow_unused=True)[1]


def forms(kind: str, train: bool) -> dict[str, Attention]:
    """The ways to write an attention that are worth timing."""
    if kind == "force":
        return {"torch": force} if train else {"torch": force, "torch flash": force_by_flash}
    return {"torch": linear, "torch chunks": linear_in_chunks} if kind == "linear" else {"torch": heads}
