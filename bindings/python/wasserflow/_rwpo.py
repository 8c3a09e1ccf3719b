"""The RWPO layer on NumPy arrays."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import count, floats, one_or_each
from ._frames import in_order, points_of
from ._job import warn

Kernel = Literal["joint", "coordinate"]


def rwpo_step(
    particles: ArrayLike,
    step_size: float,
    *,
    l1: ArrayLike = 0.0,
    beta: float = 1.0,
    velocity: ArrayLike | None = None,
    kernel: Kernel = "joint",
    steps: int = 1,
) -> NDArray[Any]:
    """Applies the RWPO layer, and returns the moved particles as a new array.

    Args:
        particles: An `(n, d)` array with no two rows equal, unless by rounding. float16 and float32 keep
            their type and are summed in float32; anything else becomes float64.
        step_size: h, above zero.
        l1: The penalty: one number, or one a coordinate.
        beta: The inverse temperature.
        velocity: The drift of each particle, such as minus the gradient of a potential.
        kernel: Whether particles attend by whole position or coordinate by coordinate.
        steps: How many times to apply the layer, with the same velocity.
    """
    if hasattr(particles, "columns") and hasattr(velocity, "columns"):
        velocity = points_of([*map(str, particles.columns)], in_order("velocity", velocity, particles))
    given = np.asanyarray(particles)
    narrow = given.dtype.char in "ef"
    working = np.float32 if narrow else np.float64
    drift = None if velocity is None else floats(velocity, working)
    settings = step_size, one_or_each(l1), beta, kernel
    # Once widened, float16 rows no longer show that their ties come from rounding.
    half = given.dtype.char == "e"
    moved, notes = _native.rwpo_step(floats(given, working), drift, settings, count("steps", steps), half)
    warn(notes)
    if not half:
        return moved
    if np.abs(moved).max() > np.finfo(np.float16).max:
        raise ValueError("the particles overflowed float16; use float32")
    return moved.astype(np.float16)
