"""Time the Python package: the cost of a call, and `sample` beside nutpie on posteriordb.

The package must be installed: `pip install bindings/python`.

Both samplers get the same NumPy callback; nutpie calls it on one point at a time. It runs one chain,
because the interpreter lock would make a second wait, with the better of its low-rank and diagonal
metrics where the diagonal one can mix. Its drawing time is scaled to a least effective sample size
of 4,400, which gives the standard error that Wasserflow stops at.
"""

import csv
import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import wasserflow
from numpy.typing import NDArray
from timing import ROOT, SHARED, Row, median_seconds, program, run, wanted

Array = NDArray[np.float64]
DATA = SHARED / "data/posteriordb"
DRAWS, WANTED = 1500, 4400


@dataclass
class Model:
    """A potential on unconstrained coordinates, and the map to the reference's parameters."""

    dim: int
    value_and_grad: Callable[[Array], tuple[Array, Array]]
    transform: Callable[[Array], Array]


def linear(
    x: Array, y: Array, mean: Any = 0, sd: Any = np.inf, normal: float = 0, cauchy: float = 0
) -> Model:
    """y ~ N(x b, sigma) in b and log sigma. The last two are the inverse scales of priors on sigma."""

    def value_and_grad(points: Array) -> tuple[Array, Array]:
        b, log_sigma = points[:, :-1], points[:, -1]
        variance, residuals, z = np.exp(2 * log_sigma), b @ x.T - y, (b - mean) / sd
        misfit = (residuals * residuals).sum(1) / variance
        light, heavy = normal**2 * variance, cauchy**2 * variance
        gradients = np.empty_like(points)
        gradients[:, :-1] = residuals @ x / variance[:, None] + z / sd
        gradients[:, -1] = len(y) - 1 - misfit + light + 2 * heavy / (1 + heavy)
        return (misfit + (z * z).sum(1) + light) / 2 + (len(y) - 1) * log_sigma + np.log1p(heavy), gradients

    return Model(x.shape[1] + 1, value_and_grad, lambda p: np.column_stack([p[:, :-1], np.exp(p[:, -1])]))


def eight_schools(y: Array, sigma: Array) -> Model:
    def value_and_grad(points: Array) -> tuple[Array, Array]:
        z, mu, tau = points[:, :8], points[:, 8], np.exp(points[:, 9])
        misfit, heavy = (mu[:, None] + tau[:, None] * z - y) / sigma, tau * tau / 25
        slopes, gradients = misfit / sigma, np.empty_like(points)
        gradients[:, :8] = z + tau[:, None] * slopes
        gradients[:, 8] = mu / 25 + slopes.sum(1)
        gradients[:, 9] = tau * (slopes * z).sum(1) + 2 * heavy / (1 + heavy) - 1
        return (z * z + misfit * misfit).sum(1) / 2 + mu * mu / 50 + np.log1p(heavy) - points[:, 9], gradients

    def transform(points: Array) -> Array:
        mu, tau = points[:, 8:9], np.exp(points[:, 9:])
        return np.hstack([mu + tau * points[:, :8], mu, tau])

    return Model(10, value_and_grad, transform)


def model(name: str) -> Model:
    data = {
        key: np.array(value, float) for key, value in json.loads((DATA / f"{name}.json").read_text()).items()
    }

    def with_intercept(*columns: Array) -> Array:
        return np.column_stack([np.ones_like(columns[0]), *columns])

    match name:
        case "mesquite":
            logs = [
                np.log(data[key]) for key in ["diam1", "diam2", "canopy_height", "total_height", "density"]
            ]
            return linear(with_intercept(*logs, data["group"]), np.log(data["weight"]))
        case "sblrc":
            return linear(data["X"], data["y"], sd=10, normal=1 / 10)
        case "kidiq":
            return linear(with_intercept(data["mom_hs"], data["mom_iq"]), data["kid_score"], cauchy=1 / 2.5)
        case "kilpisjarvi_mod":
            mean, sd = (np.array([data[f"{kind}alpha"], data[f"{kind}beta"]]) for kind in ["pmu", "ps"])
            return linear(with_intercept(data["x"]), data["y"], mean, sd)
        case _:
            return eight_schools(data["y"], data["sigma"])


def error(name: str, draws: Array) -> float:
    """The largest error of a mean or an sd, in reference sds. The reference's own is about 0.02."""
    with (DATA / "reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["posterior"].startswith(name)]
    mean, sd = (np.array([float(row[key]) for row in rows]) for key in ["mean", "sd"])
    return float(np.max(np.abs([draws.mean(0) - mean, draws.std(0) - sd]) / sd))


def nutpie_seconds(name: str, target: Model, low_rank: bool) -> float:
    import arviz
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    times = []

    def log_density(point: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            values, gradients = target.value_and_grad(point[None])
        return -values[0], -gradients[0]

    def keep(point: Array) -> dict[str, Array]:
        times.append(time.perf_counter())
        return {"x": point}

    kinds, shapes = [np.dtype(float)], [(target.dim,)]
    compiled = from_pyfunc(target.dim, lambda: log_density, lambda *_: keep, kinds, shapes, ["x"])
    began = time.perf_counter()
    trace = nutpie.sample(
        compiled, draws=DRAWS, chains=1, seed=0, progress_bar=False, low_rank_modified_mass_matrix=low_rank
    )
    draws = target.transform(trace.posterior.x.values[0])
    effective = min(float(arviz.ess(column[None], method="mean")) for column in draws.T)
    assert error(name, draws) < 0.03 + 5 / effective**0.5, f"nutpie is wrong on {name}"
    warm = times[-DRAWS - 1]
    return warm - began + (times[-1] - warm) * WANTED / effective


def beside_nutpie(name: str, job: str) -> Row:
    target, seconds, errors = model(name), [], []
    for seed in range(5):
        began = time.perf_counter()
        posterior = wasserflow.sample(
            target.value_and_grad, target.dim, transform=target.transform, seed=seed
        )
        seconds.append(time.perf_counter() - began)
        errors.append(error(name, posterior.draws))
    assert np.max(errors) < 0.07, f"Wasserflow is wrong on {name}"
    peers = {"nutpie, low-rank": nutpie_seconds(name, target, True)}
    if name in ("mesquite", "sblrc", "eight_schools"):
        peers["nutpie, diagonal"] = nutpie_seconds(name, target, False)
    note = f"{posterior.route} route; worst error {max(errors):.3f} sd"
    return Row(job, "Python", statistics.median(seconds), peers, note)


def rows() -> Iterator[Row]:
    if wanted(job := "call, rwpo_step on 2 particles"):
        seconds = median_seconds(partial(wasserflow.rwpo_step, np.eye(2), 0.5), 0.3)
        yield Row(job, "Python", seconds, note="the whole call, so a bound on what Python adds")
    if wanted(job := "call, rwpo_step on 4096 x 16"):
        cloud = np.random.default_rng(0).standard_normal((4096, 16), np.float32)
        yield Row(job, "Python", median_seconds(partial(wasserflow.rwpo_step, cloud, 4.0, l1=0.5)))
    if wanted(job := "call, lasso on diabetes"):
        path = ROOT / "examples/diabetes.csv"
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        seconds = median_seconds(partial(wasserflow.lasso, table[:, :-1], table[:, -1]))
        command = median_seconds(partial(run, program(), "sample", path, "--response=y"))
        yield Row(job, "Python", seconds, {"the command": command})
    ratios = []
    for name in ["mesquite", "sblrc", "kidiq", "kilpisjarvi_mod", "eight_schools"]:
        if wanted(job := f"posteriordb, {name}"):
            yield (row := beside_nutpie(name, job))
            ratios.append((row.seconds, min(row.peers.values())))
    if len(ratios) > 1:
        ours, theirs = map(statistics.geometric_mean, zip(*ratios, strict=True))
        yield Row("posteriordb, geometric mean", "Python", ours, {"nutpie": theirs})
