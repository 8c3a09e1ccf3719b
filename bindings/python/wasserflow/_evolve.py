"""The evolving density of a stochastic differential equation."""

import json
import os
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, count, points_of
from ._problem import Problem, path_or_text
from ._trust import vouched


class Evolution:
    """A density at T times, in d variables. It prints as a table.

    Attributes:
        variables: The d names.
        times: The T times. After a blow-up, only those that were reached.
        mean, covariance: Of shapes `(T, d)` and `(T, d, d)`.
        entropy, entropy_rate, entropy_production: In nats; NaN where one is undefined.
        error: The estimated KL divergence from the true density at each time.
        positions, scores: Particles and the gradient of the log density at them, `(T, n, d)`.
        distrust: When and why the solution stopped being trustworthy, or None.
    """

    def __init__(self, flow: _native.Flow) -> None:
        record = json.loads(flow.record())

        def array(key: str) -> Array:
            return np.array(record[key], np.float64)

        self._flow = flow
        self.variables: list[str] = record["variables"]
        self.times, self.mean, self.covariance = array("times"), array("mean"), array("covariance")
        self.entropy, self.entropy_rate = array("entropy"), array("entropy_rate")
        self.entropy_production, self.error = array("entropy_production"), array("error")
        self.positions, self.scores = flow.particles()
        self.distrust: str | None = record["distrust"]
        self.diagnostics: dict[str, Any] = record["diagnostics"]

    @property
    def trusted(self) -> bool:
        """Whether the end was reached with every error estimate within tolerance."""
        return self.distrust is None

    def log_density(self, points: ArrayLike, time: float | None = None) -> Array:
        """The log density at each row of `points`, by default at the last time."""
        when = self.times[-1] if time is None else time
        return self._flow.log_density(points_of(len(self.variables), points), when)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes what `wasserflow evolve --out` does."""
        self._flow.save(folder)

    def __repr__(self) -> str:
        return str(self._flow)


def evolve(
    problem: Problem,
    *,
    method: Literal["auto", "least-squares", "adam"] = "auto",
    tolerance: float | None = None,
    particles: int | None = None,
    seed: int = 0,
    allow_untrusted: bool = False,
) -> Evolution:
    """Solves the Fokker-Planck equation of `dX = b(t, X) dt + sqrt(2 D) dW` from a Gaussian start.

    Args:
        problem: The path of a problem file, or a dictionary with its keys.
        method: How to fit the flow.
        tolerance: The largest error estimate to trust, in nats; by default the command line's.
        particles: How many particles to keep at each time, likewise.
        seed: The same seed gives the same bits.
        allow_untrusted: Whether to return a solution that blew up or is over tolerance.
    """
    kept = None if particles is None else count("particles", particles, 1)
    result = Evolution(_native.Flow(path_or_text(problem), method, count("seed", seed), tolerance, kept))
    return vouched(result, result.distrust, allow_untrusted)
