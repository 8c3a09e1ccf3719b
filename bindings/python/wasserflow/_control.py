"""The cheapest way to steer a population."""

import json
import math
import os
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, count, points_of
from ._problem import Problem, path_or_text
from ._trust import vouched


class Control:
    """A feedback law, and what it costs.

    Attributes:
        variables: The d names.
        cost, cost_error: The cost on particles that took no part in training, and its standard error.
        gap: An estimate of how far the cost is above the nearest minimum.
        iterations: Updates made.
        times: The T ends of the steps, with time 0.
        paths: Sample paths, `(T, n, d)`.
        distrust: Why the law cannot be vouched for, or None.
    """

    def __init__(self, policy: _native.Policy) -> None:
        record = json.loads(policy.record())

        def number(key: str) -> float:
            return math.nan if record[key] is None else record[key]

        self._policy = policy
        self.variables: list[str] = record["variables"]
        self.cost, self.cost_error, self.gap = number("cost"), number("cost_error"), number("gap")
        self.iterations: int = record["iterations"]
        self.times: Array = np.array(record["times"])
        self.paths = policy.paths()
        self.distrust: str | None = record["distrust"]

    @property
    def trusted(self) -> bool:
        """Whether the run converged to a law that is finite and does not fold."""
        return self.distrust is None

    def steer(self, points: ArrayLike, *, allow_untrusted: bool = False) -> Array:
        """The `(T, n, d)` paths of the rows of `points`.

        Points far outside the initial density, where the law was never trained, are untrusted.
        """
        paths, distrust = self._policy.steer(points_of(len(self.variables), points))
        return vouched(paths, distrust, allow_untrusted)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes what `wasserflow control --out` does."""
        self._policy.save(folder)

    def __repr__(self) -> str:
        return str(self._policy)


def control(
    problem: Problem,
    *,
    optimizer: Literal["natural", "adamw", "soap", "lbfgs"] = "natural",
    max_iterations: int | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    seed: int = 0,
    allow_untrusted: bool = False,
) -> Control:
    """Finds the feedback law that moves a Gaussian population at least cost.

    Args:
        problem: The path of a problem file, or a dictionary with its keys.
        optimizer: What updates the law; the others are there to compare with.
        max_iterations: The most updates to make; by default the command line's.
        device: Where to compute.
        seed: The same seed gives the same bits.
        allow_untrusted: Whether to return the last good law of a run that failed.
    """
    most = None if max_iterations is None else count("max_iterations", max_iterations, 1)
    result = Control(_native.Policy(path_or_text(problem), optimizer, device, count("seed", seed), most))
    return vouched(result, result.distrust, allow_untrusted)
