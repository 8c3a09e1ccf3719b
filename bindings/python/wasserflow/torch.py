"""The RWPO layer and the SympFormer forces, as functions that PyTorch can differentiate once.

They need memory in proportion to the particles, not to their pairs. Sums are in float32, or on the CPU
in float64 for float64 tensors. CUDA tensors stay on their card, and work is queued on PyTorch's current
stream. As elsewhere in PyTorch, values are not checked: NaN in gives NaN out.
"""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import _native
from ._arrays import count
from ._rwpo import Kernel

__all__ = ["linear_forces", "rwpo", "softmax_forces"]


def rwpo(
    particles: Tensor,
    step_size: float | Tensor,
    *,
    l1: float | Tensor = 0.0,
    beta: float | Tensor = 1.0,
    velocity: Tensor | None = None,
    kernel: Kernel = "joint",
) -> Tensor:
    """One step of the RWPO layer. Every argument that is a tensor gets a gradient.

    Args:
        particles: Of shape `(..., n, d)`; each leading index is a cloud of its own.
        step_size: h, above zero.
        l1: The penalty, zero or more: one number, or one a coordinate.
        beta: The inverse temperature, above zero.
        velocity: The drift of each particle.
        kernel: Whether particles attend by whole position or coordinate by coordinate.
    """
    clouds, rows, dim = _sizes("particles", particles)
    z = particles.to(_working(particles))
    if velocity is not None:
        z = z + step_size * velocity.expand_as(z)
    if not (l1.shape in ((), (1,), (dim,)) and (l1 >= 0).all() if isinstance(l1, Tensor) else l1 >= 0):
        raise ValueError(f"l1 must be one number or {dim}, none of them negative")
    unit = None
    if isinstance(step_size, Tensor) or isinstance(beta, Tensor):
        # In units of sqrt(h/beta) both are 1, so the chain rule gives their gradients.
        unit = torch.as_tensor(step_size / beta).reshape(()).sqrt()
        z, l1, step_size, beta = z / unit, l1 * step_size / unit, 1.0, 1.0
    uniform, penalties = (0.0, [l1.to(z).expand(dim)]) if isinstance(l1, Tensor) else (l1, [])
    operator = _native.Operator.rwpo((rows, dim), step_size, uniform, beta, kernel)
    if z.ndim == 2:
        (moved,) = _apply(operator, 1, z, *penalties)
    else:
        each = [_apply(operator, 1, cloud, *penalties)[0] for cloud in z.reshape(clouds, rows, dim)]
        moved = torch.stack(each).view(z.shape)
    return (moved if unit is None else moved * unit).to(particles.dtype)


def softmax_forces(
    x: Tensor, y: Tensor, score: Tensor, mobility: Tensor, value: Tensor, *, causal: bool = False
) -> tuple[Tensor, Tensor]:
    """The velocity F and the force G of accelerated softmax attention, in X' = F, Y' = G - alpha Y.

    With `M_ij = exp(x_i' A x_j) / n_i`, `z_i = sum_j M_ij` and `R_i = y_i' B y_i / z_i^2`:

        F_i = B y_i / z_i        G_i = sum_j M_ij (1 + (R_i + R_j) / 2) U x_j

    Args:
        x, y: Positions and momenta, of shape `(..., n, d)`.
        score, mobility, value: A, B and U, each `(d, d)`.
        causal: Whether sums cover only the n_i tokens up to i, rather than all n.
    """
    operator = _native.Operator.softmax(_sizes("x", x), causal)
    return _forces(operator, x, y, {"score": score, "mobility": mobility, "value": value})


def linear_forces(
    x: Tensor,
    y: Tensor,
    score: Tensor,
    potential: Tensor,
    *,
    causal: bool = False,
    divisor: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The velocity F and the force G of accelerated linear attention.

        F_i = sum_j (x_j' A x_i) y_j / n_i        G_i = V x_i - sum_j (y_i . y_j) A x_j / n_i

    Args:
        x, y: Positions and momenta, of shape `(..., n, d)`.
        score, potential: A and V, each `(d, d)`.
        causal: Whether sums cover only the tokens up to i.
        divisor: One n_i for all, such as the longest context; by default the number of terms.
    """
    fixed = None if divisor is None else count("divisor", divisor, 1)
    operator = _native.Operator.linear(_sizes("x", x), causal, fixed)
    return _forces(operator, x, y, {"score": score, "potential": potential})


def _forces(
    operator: _native.Operator, x: Tensor, y: Tensor, matrices: dict[str, Tensor]
) -> tuple[Tensor, Tensor]:
    if y.shape != x.shape:
        raise ValueError(f"y must have the shape of x, {tuple(x.shape)}, not {tuple(y.shape)}")
    square = x.shape[-1], x.shape[-1]
    for name, matrix in matrices.items():
        if matrix.shape != square:
            raise ValueError(f"{name} must have the shape {square}, not {tuple(matrix.shape)}")
    velocity, force = _apply(operator, 2, x, y, *matrices.values())
    return velocity.to(x.dtype), force.to(x.dtype)


def _sizes(name: str, clouds: Tensor) -> tuple[int, int, int]:
    """The number of clouds, of their particles and of coordinates."""
    if not (isinstance(clouds, Tensor) and clouds.is_floating_point()):
        raise TypeError(f"{name} must be a tensor of floating-point numbers")
    if clouds.ndim < 2 or clouds.numel() == 0:
        raise ValueError(f"{name} must have a shape (..., n, d) with no zero, not {tuple(clouds.shape)}")
    return math.prod(clouds.shape[:-2]), clouds.shape[-2], clouds.shape[-1]


def _working(*tensors: Tensor) -> torch.dtype:
    return reduce(torch.promote_types, (tensor.dtype for tensor in tensors), torch.float32)


def _apply(operator: _native.Operator, results: int, *inputs: Tensor) -> Sequence[Tensor]:
    device, dtype = inputs[0].device, _working(*inputs)
    if any(tensor.device != device for tensor in inputs):
        raise ValueError("all tensors must be on one device")
    if (device.type, dtype) not in (("cpu", torch.float32), ("cpu", torch.float64), ("cuda", torch.float32)):
        raise TypeError(f"{dtype} on {device.type} is not supported; use the CPU, or float32 with CUDA")
    wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in inputs]
    return _Recorded.apply(operator, results, wanted, *(tensor.to(dtype) for tensor in inputs))


class _Recorded(torch.autograd.Function):
    """An operator whose results have the shape of its first input."""

    @staticmethod
    def forward(
        ctx: Any, operator: _native.Operator, results: int, wanted: list[bool], *inputs: Tensor
    ) -> Any:
        first, dense = inputs[0], [_dense(tensor) for tensor in inputs]
        outputs = tuple(first.new_empty(first.shape) for _ in range(results))
        with _current(first):
            ctx.recording = operator.apply(
                _place(first), [*map(_lent, dense)], wanted, [*map(_lent, outputs)]
            )
        ctx.shapes = [tensor.shape if needed else None for tensor, needed in zip(inputs, wanted, strict=True)]
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *adjoints: Tensor) -> Any:
        # PyTorch runs this on the stream of the forward call, which is the recording's own.
        first, dense = adjoints[0], [_dense(adjoint) for adjoint in adjoints]
        gradients = [None if shape is None else first.new_empty(shape) for shape in ctx.shapes]
        with _current(first):
            ctx.recording.pull([*map(_lent, dense)], [None if g is None else _lent(g) for g in gradients])
        return None, None, None, *gradients


def _dense(tensor: Tensor) -> Tensor:
    """The tensor, or a copy if its memory is not simply its elements, suitably aligned."""
    tensor = tensor.resolve_neg().contiguous()
    return tensor.clone() if tensor.data_ptr() % (256 if tensor.is_cuda else 8) else tensor


def _lent(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), tensor.numel()


def _place(tensor: Tensor) -> SimpleNamespace:
    if tensor.is_cuda:
        card = tensor.get_device()
        return SimpleNamespace(card=card, stream=torch.cuda.current_stream(card).cuda_stream)
    return SimpleNamespace(double=tensor.dtype == torch.float64)


def _current(tensor: Tensor) -> AbstractContextManager[Any]:
    """Makes the tensor's card current for a call, and restores the caller's afterwards."""
    return torch.cuda.device(tensor.device) if tensor.is_cuda else nullcontext()
