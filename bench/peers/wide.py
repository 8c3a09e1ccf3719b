"""Time `wasserflow sample` on 100 rows of 2,000 predictors, as a whole process, beside NumPyro's NUTS.

NumPyro gets the form that suits it: non-centred, smooth, and with a diagonal mass matrix. It runs one chain a
core in float64, and compilation is not counted. Its drawing time is scaled to a least effective size of 4,400.
Its draws take hundreds of gradients each, so there is time for few, and its figure is rough.
bayesbridge 0.2.6 is left out because it does not build with current Cython and NumPy.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.diagnostics import effective_sample_size
from numpyro.infer.hmc import hmc
from timing import Row, program, run, wanted

CHAINS = len(os.sched_getaffinity(0))
ROWS, PREDICTORS = 100, 2000
# One compiled loop of STEPS serves first as the warm-up and then for the draws.
STEPS, WANTED = 100, 4400


def table(family: str) -> tuple[Any, Any]:
    """Equally correlated predictors, four of which matter."""
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, PREDICTORS)) + 0.5 * random.normal(size=(ROWS, 1))
    eta = x[:, :4] @ [3, -2, 1.5, 1]
    return x, eta + random.normal(size=ROWS) if family == "gaussian" else eta + random.logistic(size=ROWS) > 0


def numpyro_seconds(family: str, x: Any, y: Any) -> tuple[float, float]:
    """Warm-up, plus drawing scaled to the wanted effective size of what `sample` reports. Then the
    least that this could come to with better tuning, which is if every draw were independent."""
    x = (x - x.mean(0)) / x.std(0)
    floor = 0.0 if family == "gaussian" else 0.5

    def reported(point: Any) -> tuple[Any, Any, Any]:
        """The coefficients and lambda, and then sigma or the intercept."""
        normal, penalty = point[:-2], floor + jnp.exp(point[-1])
        laplace = -jnp.sign(normal) * jnp.log(jax.scipy.special.erfc(abs(normal) / np.sqrt(2)))
        if family == "gaussian":
            return laplace * jnp.exp(point[-2]), penalty, penalty * jnp.exp(point[-2])
        return laplace / penalty, penalty, point[-2]

    def density(point: Any) -> Any:
        b, penalty, other = reported(point)
        prior = 0.5 * point[:-2] @ point[:-2] + 0.1 * penalty - point[-1]
        if family == "gaussian":
            return prior + 0.5 * (((y - y.mean() - x @ b) / other) ** 2).sum() + (ROWS - 1) * jnp.log(other)
        eta = other + x @ b
        return prior + (jax.nn.softplus(eta) - y * eta).sum()

    start, step = hmc(density, algo="NUTS")
    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS)
    first = jnp.full(PREDICTORS + 2, 0.01).at[-2:].set(jnp.array([-2.0, 2.0]))
    state = jax.pmap(lambda key: start(first, STEPS, rng_key=key))(keys)

    def advance(state: Any, _: None) -> tuple[Any, Any]:
        state = step(state)
        return state, jnp.hstack(reported(state.z))

    loop = jax.pmap(lambda state: jax.lax.scan(advance, state, length=STEPS)).lower(state).compile()
    began = time.perf_counter()
    state, _ = jax.block_until_ready(loop(state))
    warm = time.perf_counter()
    _, draws = jax.block_until_ready(loop(state))
    drawing = time.perf_counter() - warm
    effective = float(effective_sample_size(np.asarray(draws)).min())
    return warm - began + drawing * WANTED / effective, drawing * WANTED / (CHAINS * STEPS)


def rows() -> Iterator[Row]:
    numpyro.set_host_device_count(CHAINS)
    numpyro.enable_x64()
    for family in ["gaussian", "logistic"]:
        if wanted(job := f"sample, {family}, {ROWS} x {PREDICTORS}"):
            x, y = table(family)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "wide.csv"
                header = ",".join([f"x{j}" for j in range(PREDICTORS)] + ["y"])
                np.savetxt(
                    path, np.column_stack([x, y]), fmt="%.8g", delimiter=",", header=header, comments=""
                )
                ours = run(program(), "sample", path, "--response=y", f"--family={family}", "--json").seconds
            peer, least = numpyro_seconds(family, x, y)
            note = f"NumPyro would take {least:.0f} s if all its draws were independent"
            yield Row(job, "command", ours, {"NumPyro": peer}, note)
