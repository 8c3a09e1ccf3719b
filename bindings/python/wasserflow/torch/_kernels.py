"""The operators' values and gradients, from the compiled kernels. Nothing here is traced or differentiated.

Tensors are `(..., n, width)` with the same leading sizes, and a bar marks an adjoint.
"""

import ctypes
import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _native
from ._masks import filled, isolated, spoiled

# The bytes that a buffer on a card must be aligned to.
ALIGNMENT = 256
# PyTorch shares an operator among its threads above this many elements.
GRAIN = 1 << 15
# The entry to the OpenMP library that PyTorch uses. Some of its builds have none.
OPENMP = ctypes.cast(getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0), ctypes.c_void_p).value

Tensors = tuple[Tensor, ...]


def _sizes(clouds: Tensor) -> tuple[int, int, int]:
    return math.prod(clouds.shape[:-2]), clouds.shape[-2], clouds.shape[-1]


def _dense(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if its memory is not simply its elements, suitably aligned."""
    tensor = tensor.resolve_neg().contiguous()
    return tensor.clone() if tensor.data_ptr() % (ALIGNMENT if tensor.is_cuda else 8) else tensor


def _run(
    operator: _native.Operator, inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: bool = False
) -> None:
    """Writes the outputs, which are fresh tensors. The kernel checks every length."""
    first, tensors = inputs[0], [*map(_dense, inputs), *outputs]
    if any((tensor.device, tensor.dtype) != (first.device, first.dtype) for tensor in tensors):
        raise ValueError("all tensors must be on one device, and of one type")
    if first.is_cuda and first.dtype == torch.float32:
        card = first.get_device()
        place = SimpleNamespace(card=card, stream=torch.cuda.current_stream(card).cuda_stream)
    elif first.is_cpu and first.dtype in (torch.float32, torch.float64):
        place = SimpleNamespace(double=first.dtype == torch.float64)
    else:
        raise TypeError(
            f"{first.dtype} on {first.device.type} is not supported; use the CPU, or float32 with CUDA"
        )
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        openmp = OPENMP if first.is_cpu and first.numel() > GRAIN else None
        operator.run(place, backward, [(tensor.data_ptr(), tensor.numel()) for tensor in tensors], openmp)


def _run_clouds(
    sharpness: float, kernel: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: bool = False
) -> None:
    """The RWPO kernels take each cloud as a buffer of its own, so on a card each is padded to be aligned."""
    sizes = _sizes(inputs[0])
    operator = _native.Operator.rwpo(sizes, sharpness, kernel)
    if inputs[0].is_cpu or sizes[0] == 1:
        return _run(operator, inputs, outputs, backward)
    rows = [tensor.reshape(sizes[0], -1) for tensor in (*inputs, *outputs)]
    padded = [pad(row, (0, -row.shape[1] % (ALIGNMENT // row.element_size()))).contiguous() for row in rows]
    _run(operator, padded[: len(inputs)], padded[len(inputs) :], backward)
    for to, result in zip(rows[len(inputs) :], padded[len(inputs) :], strict=True):
        to.copy_(result[:, : to.shape[1]])


def blank(like: Tensor, width: int | None = None) -> Tensor:
    return like.new_empty((*like.shape[:-1], like.shape[-1] if width is None else width))


def rwpo_blanks(z: Tensor, kernel: str) -> Tensors:
    return blank(z), blank(z), blank(z, 1 if kernel == "joint" else None)


def rwpo(z: Tensor, threshold: Tensor, sharpness: float, kernel: str, check: bool) -> Tensors:
    """The moved particles, and for the gradient their shifts and own weights."""
    if check and not (threshold >= 0).all():
        raise ValueError("l1 must not be negative, and step_size and beta must be above zero")
    outputs = rwpo_blanks(z, kernel)
    _run_clouds(sharpness, kernel, [z, threshold], outputs)
    return outputs


def rwpo_backward(
    moved_bar: Tensor,
    z: Tensor,
    threshold: Tensor,
    shift: Tensor,
    own: Tensor,
    sharpness: float,
    kernel: str,
    by_threshold: bool,
) -> Tensors:
    """The chain rule for `moved = z - (c + shift) / 2` with the biases `c (2z - c)`, where `c` is `z` clipped."""
    moved_bar, z = moved_bar.contiguous(), z.contiguous()
    clipped = z.clamp(-threshold, threshold)
    z_bar, bias_bar = z.abs().lt_(threshold).mul_(moved_bar), own.new_zeros(own.shape)
    inputs = z, threshold, shift, own, moved_bar, torch.zeros_like(bias_bar)
    _run_clouds(sharpness, kernel, inputs, [z_bar, bias_bar], backward=True)
    torch.add(moved_bar, z_bar.addcmul_(bias_bar, clipped, value=2), alpha=-0.5, out=z_bar)
    if not by_threshold:
        return z_bar, threshold.new_zeros(threshold.shape)
    shrunk = torch.sub(z, clipped, out=clipped)
    terms = shrunk.sign().mul_(torch.addcmul(moved_bar, bias_bar, shrunk, value=2))
    return z_bar, terms.sum(-2, keepdim=True).mul_(-0.5)


def _within(largest: float, tensors: Sequence[Tensor]) -> bool:
    """Whether no entry is NaN or larger than this. On a card, it waits for the answer."""
    return torch.stack([end for tensor in tensors for end in tensor.aminmax()]).abs().max().item() <= largest


def _in_range(compute: Callable[..., Tensors], inputs: Sequence[Tensor]) -> Tensors:
    """The results for finite inputs, in float64 on the CPU if they overflow as they are."""
    first, results = inputs[0], compute(*inputs)
    if first.dtype == torch.float64 or _within(torch.finfo(first.dtype).max, results):
        return results
    return tuple(result.to(first) for result in compute(*(part.cpu().double() for part in inputs)))


def softmax_force(
    q: Tensor, k: Tensor, v: Tensor, by: Tensor, kappa: Tensor, causal: bool, largest: float
) -> Tensors:
    """F, G and the log masses. The caller's type holds numbers up to `largest`."""
    operator = _native.Operator.softmax(_sizes(q), causal)

    def compute(q: Tensor, k: Tensor, v: Tensor, by: Tensor, kappa: Tensor) -> Tensors:
        force, log_mass = blank(q), blank(kappa)
        _run(operator, [q, k, v, kappa], [force, log_mass])
        return by.contiguous() * log_mass.neg().exp_(), force, log_mass

    results = compute(q, k, v, by, kappa)
    if _within(largest, results):
        return results
    lost = spoiled(causal, q, k, v, by, kappa)
    results = _in_range(compute, filled(lost, 0, q, k, v, by, kappa))
    if not _within(largest, results):
        raise OverflowError(
            f"the softmax forces pass {largest:.3g}, the largest number of their type: they grow as the "
            "exponential of the scores x_i' A x_j, which no shift can cancel. Scale the score matrix down, "
            "as attention does with 1/sqrt(d), or use a wider type"
        )
    return filled(lost, math.nan, *results)


def softmax_force_backward(
    velocity_bar: Tensor,
    force_bar: Tensor,
    mass_bar: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    by: Tensor,
    kappa: Tensor,
    log_mass: Tensor,
    causal: bool,
) -> Tensors:
    """A gradient that overflows is infinite and no error, since loss scaling relies on that."""
    operator = _native.Operator.softmax(_sizes(q), causal)

    def compute(*parts: Tensor, log_mass: Tensor | None = None) -> Tensors:
        velocity_bar, force_bar, mass_bar, q, k, v, by, kappa = parts
        if log_mass is None:
            _run(operator, [q, k, v, kappa], [blank(q), log_mass := blank(kappa)])
        by_bar = velocity_bar.contiguous() * log_mass.neg().exp_()
        mass_bar = mass_bar - (by_bar * by).sum(-1, keepdim=True)
        q_bar, k_bar, v_bar, kappa_bar = bars = blank(q), blank(k), blank(v), blank(kappa)
        _run(operator, [q, k, v, kappa, log_mass, force_bar, mass_bar], bars, backward=True)
        return q_bar, k_bar, v_bar, by_bar, kappa_bar

    seeds, inputs = (velocity_bar, force_bar, mass_bar), (q, k, v, by, kappa)
    bars = compute(*seeds, *inputs, log_mass=log_mass)
    if _finite(bars):
        return bars
    lost = spoiled(causal, *inputs)
    seeds = tuple(seed.masked_fill(lost & (seed != 0), math.nan) for seed in seeds)
    return _in_range(compute, [*seeds, *filled(lost, 0, *inputs)])


def _finite(tensors: Sequence[Tensor]) -> bool:
    """False if an entry is not finite, and rarely otherwise. It is quicker than `_within`."""
    return math.isfinite(sum(tensor.sum() for tensor in tensors))


def linear_attention(q: Tensor, k: Tensor, v: Tensor, divisor: int | None, reverse: bool) -> Tensors:
    """Causal linear attention, or in reverse the sum over the tokens that see each one."""
    operator = _native.Operator.linear(_sizes(q), divisor)

    def attend(k: Tensor, v: Tensor) -> Tensor:
        _run(operator, [q, k, v], [out := blank(q)], backward=reverse)
        return out

    out = attend(k, v)
    return (out if _finite([out]) else isolated(attend, k, v, reverse),)
