"""Time `wasserflow sample`, as a whole process, beside NumPyro's compiled NUTS.

NumPyro runs one chain a core in float64 with a dense mass matrix and 1,000 warm-up steps.
Compilation is not counted. Its drawing time is scaled to a least effective sample size of 4,400.
"""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.diagnostics import effective_sample_size
from numpyro.infer.hmc import hmc
from timing import ROOT, Row, program, run, wanted

CHAINS = len(os.sched_getaffinity(0))
# One compiled loop of STEPS serves first as the warm-up and then for the draws.
STEPS, WANTED = 1000, 4400
# Each has its λ inferred, as by default.
TIMED = [
    "diabetes_sigma_lambda",
    "diabetes64_sigma_lambda",
    "poisson_lambda",
    "breast_lambda",
    "logistic5000",
    "poisson5000",
]


@dataclass
class Case:
    """A table whose last column is the response `y`, and its model."""

    table: Path
    family: str
    penalty: float | None = None
    sigma: float | None = None


def references() -> dict[str, Case]:
    """The regressions in tests/posteriors."""
    cases = {}
    for path in sorted((ROOT / "tests/posteriors").glob("*.json")):
        model = json.loads(path.read_text())["model"]
        if "data" in model:
            folder = ROOT / "examples" if model["data"] == "diabetes.csv" else path.parent
            family = {"breast": "logistic", "poisson": "poisson"}.get(path.stem, "gaussian")
            given = {key: value for key, value in model.items() if isinstance(value, float)}
            cases[path.stem] = Case(folder / model["data"], family, given.get("lambda"), given.get("sigma"))
    return cases


def tall(family: str, folder: Path) -> Case:
    """5,000 rows of 20 correlated predictors, a third of which matter."""
    random = np.random.default_rng(0)
    x = random.multivariate_normal(np.zeros(20), 0.5 ** abs(np.subtract.outer(range(20), range(20))), 5000)
    eta = x @ np.resize([1, 0, 0, -1, 0, 0], 20) / np.sqrt(7)
    if family == "logistic":
        y = random.binomial(1, 1 / (1 + np.exp(-0.3 - 1.5 * eta)))
    else:
        y = random.poisson(np.exp(0.3 + 0.7 * eta))
    path = folder / f"{family}.csv"
    header = ",".join([f"x{j}" for j in range(20)] + ["y"])
    np.savetxt(path, np.column_stack([x, y]), fmt="%.8g", delimiter=",", header=header, comments="")
    return Case(path, family)


def potential(case: Case) -> tuple[int, Callable[[Any], Any]]:
    """The dimension, and minus the log density. Gaussian models work from the Gram matrix."""
    table = np.loadtxt(case.table, delimiter=",", skiprows=1)
    x, y = table[:, :-1], table[:, -1]
    x = (x - x.mean(0)) / x.std(0)
    n, p = x.shape
    gram, moment = x.T @ x, x.T @ (y - y.mean()) / (case.sigma or y.std())

    def density(point: Any) -> Any:
        b, extra = point[:p], point[p:]
        if case.family != "gaussian":
            eta = extra[0] + x @ b
            value = (jax.nn.softplus(eta) if case.family == "logistic" else jnp.exp(eta)).sum() - y @ eta
        elif case.sigma:
            value = b @ (0.5 * gram @ b - moment)
        else:
            precision = jnp.exp(extra[0])
            value = b @ (0.5 * gram @ b - precision * moment) + 0.5 * n * precision**2 - (n - 1) * extra[0]
        if case.penalty is None:
            return value + jnp.exp(extra[-1]) * (0.1 + abs(b).sum()) - (p + 1) * extra[-1]
        return value + case.penalty * (case.sigma or 1) * abs(b).sum()

    return p + (case.sigma is None) + (case.penalty is None), density


def numpyro_seconds(case: Case) -> float:
    """Warm-up, plus drawing scaled to the wanted effective size."""
    d, density = potential(case)
    start, step = hmc(density, algo="NUTS")
    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS)
    state = jax.pmap(lambda key: start(jnp.full(d, 0.01), STEPS, dense_mass=True, rng_key=key))(keys)

    def advance(state: Any, _: None) -> tuple[Any, Any]:
        state = step(state)
        return state, state.z

    loop = jax.pmap(lambda state: jax.lax.scan(advance, state, length=STEPS)).lower(state).compile()
    began = time.perf_counter()
    state, _ = jax.block_until_ready(loop(state))
    warm = time.perf_counter()
    _, draws = jax.block_until_ready(loop(state))
    drawing = time.perf_counter() - warm
    return warm - began + drawing * WANTED / float(effective_sample_size(np.asarray(draws)).min())


def wasserflow_seconds(case: Case, seed: int) -> float:
    """One whole run, which must end trusted."""
    given = [f"--{key}={value}" for key, value in [("lambda", case.penalty), ("sigma", case.sigma)] if value]
    options = ["--response=y", f"--family={case.family}", f"--seed={seed}", "--json", *given]
    return run(program(), "sample", case.table, *options).seconds


def rows() -> Iterator[Row]:
    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    with tempfile.TemporaryDirectory() as folder:
        cases = references()
        cases |= {
            f"{name}_lambda": Case(cases[name].table, cases[name].family) for name in ["poisson", "breast"]
        }
        cases |= {f"{family}5000": tall(family, Path(folder)) for family in ["logistic", "poisson"]}
        for name in TIMED:
            if wanted(job := f"sample, {name}"):
                case = cases[name]
                ours = statistics.median(wasserflow_seconds(case, seed) for seed in range(5))
                yield Row(job, "command", ours, {"NumPyro": numpyro_seconds(case)})
