"""Draws from any density with a gradient."""

import json
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, count, one_or_each
from ._batches import Executor, ValueAndGrad, in_fixed_batches, spread
from ._posterior import Posterior
from ._trust import vouched

Method = Literal["auto", "flow", "exact", "rwpo"]
Effort = tuple[str, int, int, float, float | None]


def sample(
    value_and_grad: ValueAndGrad,
    dim: int,
    *,
    l1: ArrayLike = 0.0,
    start: ArrayLike | None = None,
    transform: Callable[[Array], ArrayLike] | None = None,
    names: Sequence[str] | None = None,
    one_mode: bool = False,
    method: Method = "auto",
    seed: int = 0,
    precision: float = _native.PRECISION,
    time_limit: float | None = None,
    max_evaluations: int = _native.MAX_EVALUATIONS,
    executor: Executor | None = None,
    tasks: int = 16,
    batch_size: int | None = None,
    allow_untrusted: bool = False,
) -> Posterior:
    """Draws from the density proportional to `exp(-f(x) - sum(l1 * abs(x)))`.

    Args:
        value_and_grad: Takes an `(n, dim)` array, and returns the n potentials `f` (negative log
            densities) and their `(n, dim)` gradients. NaN or infinity marks a point outside the support.
            So does an exception far from the posterior; near it, the exception is raised.
        dim: The number of coordinates.
        l1: The penalty: one number, or one a coordinate.
        start: Where to begin; the origin by default.
        transform: Maps an `(n, dim)` array to the `(n, k)` quantities that draws are wanted of, such as a
            scale for its logarithm. The accuracy checks then apply to these.
        names: One for each column of the draws.
        one_mode: Promises that there is one mode, which saves the search for others.
        method: `"auto"` takes the flow where its gate passes, and Hamiltonian Monte Carlo otherwise.
        seed: The same seed gives the same draws.
        precision: The accuracy wanted of each mean, in posterior sds. The draws needed go as its inverse square.
        time_limit: The run stops after about this many seconds, untrusted unless it has reached the precision.
        max_evaluations: The run gives up, untrusted, after about this many points.
        executor: A `concurrent.futures` executor, or a Dask client, to spread each batch over.
        tasks: How many tasks a batch is cut into for it: the number of workers, or a small multiple.
        batch_size: Makes n this number in every call, for a function that is compiled for each shape.
        allow_untrusted: Whether to return draws that failed a check.

    Raises:
        UntrustedError: The draws failed a check.
        ValueError: An argument is unusable, the gradient is wrong or the density is improper.
    """
    dim, penalties = count("dim", dim, 1), one_or_each(l1)
    if dim > _native.MAX_DIMENSION:
        raise ValueError(f"dim is {dim}, and the limit is {_native.MAX_DIMENSION}")
    first = None if start is None else each("start", one_or_each(start), dim)
    width = dim if transform is None else width_of(transform, first or [0.0] * dim)
    if names is not None and len(names) != width:
        raise ValueError(f"there are {len(names)} names for {width} quantities")
    if batch_size is not None:
        value_and_grad = in_fixed_batches(value_and_grad, count("batch_size", batch_size, 1))
    if executor is not None:
        value_and_grad = spread(value_and_grad, executor, count("tasks", tasks, 1))
    labels = [f"x[{j}]" for j in range(width)] if names is None else [str(name) for name in names]
    # The search for modes goes where a callback may overflow, and takes that for the end of the support.
    with np.errstate(all="ignore"):
        draws, record = _native.sample(
            value_and_grad,
            each("l1", penalties, dim),
            first,
            (labels, transform, False),
            bool(one_mode),
            effort(method, seed, max_evaluations, precision, time_limit),
        )
    posterior = Posterior(draws, json.loads(record), labels, seed)
    return vouched(posterior, posterior.distrust, allow_untrusted)


def effort(
    method: Method, seed: int, max_evaluations: int, precision: float, time_limit: float | None
) -> Effort:
    return method, count("seed", seed), count("max_evaluations", max_evaluations), precision, time_limit


def each(name: str, values: list[float], dim: int) -> list[float]:
    if len(values) not in (1, dim):
        raise ValueError(f"{name} has {len(values)} values for {dim} coordinates; give one, or one each")
    return values * (dim // len(values))


def width_of(transform: Callable[[Array], ArrayLike], point: list[float]) -> int:
    with np.errstate(all="ignore"):
        shape = np.shape(transform(np.array([point])))
    if len(shape) != 2:
        raise ValueError(f"for one point, transform must return the shape (1, k), not {shape}")
    return shape[1]
