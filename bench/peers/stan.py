"""Time `sample_model` beside nutpie, on the same compiled Stan gradient and all cores.

Two large models have simulated data. They take minutes at the default precision, so a whole run asks both
samplers for a third of that precision, and `--only default` gives the full rows. If `$POSTERIORS` is set, it
names a folder of posteriordb's models: a NAME.json.gz each, with the code under "stan" and the data under "data".

nutpie runs a chain a core, with the better of its diagonal and low-rank metrics. Its drawing time is
scaled to a least bulk effective sample size of 4,400 over the parameters, which gives the standard
error of a mean that Wasserflow stops at. The two must agree on every parameter.
"""

import gzip
import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import arviz
import numpy as np
import nutpie
import stanli
import timing
import wasserflow
from nutpie.compile_stan import CompiledStanModel
from timing import Row, wanted

CHAINS = max(2, len(os.sched_getaffinity(0)))
DRAWS, WANTED = 2000 // CHAINS, 4400
DEFAULT, ROUGH = 0.05, 0.15
# Beyond this dimension nutpie's low-rank metric takes several times as long as its diagonal one.
MOST_FOR_LOW_RANK = 100

VOLATILITY = """
data { int T; vector[T] y; }
parameters { real mu; real<lower=-1, upper=1> phi; real<lower=0> sigma; vector[T] z; }
model {
  vector[T] h = z * sigma;
  h[1] /= sqrt(1 - phi * phi);
  for (t in 2:T) h[t] += phi * h[t - 1];
  mu ~ cauchy(0, 10);
  sigma ~ cauchy(0, 5);
  z ~ std_normal();
  y ~ normal(0, exp((mu + h) / 2));
}
"""
HORSESHOE = """
data { int n; int p; matrix[n, p] X; vector[n] y; }
parameters {
  vector[p] z; vector<lower=0>[p] lambda;
  real<lower=0> tau; real<lower=0> slab; real<lower=0> sigma; real a;
}
transformed parameters { vector[p] beta = z ./ sqrt(inv_square(tau * lambda) + 0.25 / slab); }
model {
  z ~ std_normal();
  lambda ~ cauchy(0, 1);
  tau ~ cauchy(0, 5 * sigma / ((p - 5) * sqrt(n)));
  slab ~ inv_gamma(2, 2);
  sigma ~ normal(0, 2);
  a ~ normal(0, 5);
  y ~ normal(a + X * beta, sigma);
}
"""


def simulated() -> dict[str, tuple[str, dict[str, Any]]]:
    random, h = np.random.default_rng(0), np.zeros(3000)
    for t in range(1, len(h)):
        h[t] = 0.95 * h[t - 1] + 0.25 * random.normal()
    returns = np.exp((h - 1) / 2) * random.normal(size=len(h))
    x = random.normal(size=(60, 100))
    y = x[:, :5] @ [3, -2, 1.5, 1, 0.5] + random.normal(size=len(x))
    return {
        "stochastic volatility": (VOLATILITY, {"T": len(h), "y": returns}),
        "regularised horseshoe": (HORSESHOE, {"n": len(x), "p": x.shape[1], "X": x, "y": y}),
    }


def nutpie_cost(
    model: Any, ours: wasserflow.ModelPosterior, low_rank: bool, precision: float
) -> tuple[float, float, float]:
    """The seconds and the gradients that nutpie needs, and the share of its draws that diverged."""
    library = nutpie._lib.StanLibrary(model.lib_path)
    built = nutpie._lib.StanModel(library, {}, {}, {}, model.seed, model.data, lambda: None)
    compiled = CompiledStanModel(_coords={}, code="", data={}, library=library, dims={}, model=built)

    def timed(draws: int) -> tuple[float, Any]:
        options = {"chains": CHAINS, "seed": 0, "low_rank_modified_mass_matrix": low_rank}
        began = time.perf_counter()
        trace = nutpie.sample(compiled, draws=draws, progress_bar=False, **options)
        return time.perf_counter() - began, trace

    whole, trace = timed(DRAWS if precision == DEFAULT else DRAWS // 4)
    gradients = [float(stats.n_steps.sum()) for stats in (trace.warmup_sample_stats, trace.sample_stats)]
    # In a short run, or with the low-rank metric, much of the time does not go with the gradients.
    warm = timed(4)[0] if low_rank or whole < 1 else whole * gradients[0] / sum(gradients)
    effective = np.inf
    for name in {name.split(".")[0] for name in model.param_names()}:
        theirs, sizes = trace.posterior[name].values, arviz.ess(trace, var_names=name)[name].values
        # The share of draws below our mean can be compared even where a tail is heavy.
        below = (theirs < ours[name].mean(0)).mean((0, 1)) - (ours[name] < ours[name].mean(0)).mean(0)
        assert (abs(below) < 0.03 + 2.5 / np.sqrt(sizes)).all(), f"the samplers disagree on {name}"
        effective = min(effective, sizes.min())
    scale = WANTED * (DEFAULT / precision) ** 2 / effective
    divergent = float(trace.sample_stats.diverging.mean())
    return warm + max(whole - warm, 0) * scale, gradients[0] + gradients[1] * scale, divergent


def beside_nutpie(job: str, code: str, data: dict[str, Any], precision: float = DEFAULT) -> Row:
    model = stanli.bridgestan_model(stan_code=code, data=data)
    seconds: list[float] = []
    while len(seconds) < 3 and sum(seconds) < 1:
        began = time.perf_counter()
        posterior = wasserflow.sample_model(model, seed=len(seconds), precision=precision)
        seconds.append(time.perf_counter() - began)
    metrics = ["diagonal"] + ["low-rank"] * (model.param_unc_num() <= MOST_FOR_LOW_RANK)
    costs = {f"nutpie, {m}": nutpie_cost(model, posterior, m == "low-rank", precision) for m in metrics}
    _, gradients, divergent = min(costs.values())
    note = f"{posterior.evaluations:,} gradients, against {gradients:,.0f}"
    if divergent > 0.005:
        note += f"; {divergent:.0%} of nutpie's draws diverge"
    return Row(
        job, "Python", statistics.median(seconds), {peer: cost[0] for peer, cost in costs.items()}, note
    )


def rows() -> Iterator[Row]:
    times, folder = [], os.environ.get("POSTERIORS")
    for path in sorted(Path(folder).glob("*.json.gz")) if folder else []:
        if wanted(job := f"posteriordb, {path.name.removesuffix('.json.gz')}"):
            case = json.loads(gzip.decompress(path.read_bytes()))
            yield (row := beside_nutpie(job, case["stan"], case["data"]))
            times.append((row.seconds, min(row.peers.values())))
    if len(times) > 1:
        ours, theirs = map(statistics.geometric_mean, zip(*times, strict=True))
        note = f"the median ratio is {statistics.median(peer / own for own, peer in times):.2f}"
        yield Row("posteriordb, geometric mean", "Python", ours, {"nutpie": theirs}, note)
    for name, (code, data) in simulated().items():
        if wanted(job := f"{name}, precision {ROUGH}"):
            yield beside_nutpie(job, code, data, ROUGH)
        if wanted(job := f"{name}, default") and "default" in timing.ONLY:
            yield beside_nutpie(job, code, data)
