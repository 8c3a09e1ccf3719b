"""What every result can do, whichever solver made it."""

import copy
import io
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import wasserflow

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
START = {"variables": ["x", "y"], "initial": {"mean": 0, "variance": 1}}
POINTS = pd.DataFrame({"x": [-1.0, 0.5], "y": [1.0, 0.25]})
PATIENTS = pd.read_csv(EXAMPLES / "diabetes.csv")
SMALL = {"width": 8, "layers": 1, "context": 16, "steps": 4}

# How to make each kind of result, and a use of it that needs all that it stores.
SOLVERS = {
    "lasso": (lambda: wasserflow.lasso(PATIENTS, "y"), lambda fit: fit.predict(PATIENTS[:3]).q95),
    "evolve": (
        lambda: wasserflow.evolve(START | {"drift": ["1 - x", "-3*y"], "diffusion": 1, "t_end": 0.5}),
        lambda density: [*density.log_density(POINTS), density.positions.sum(), *density.entropy],
    ),
    "control": (
        lambda: wasserflow.control(START | {"terminal_cost": "(x - 2)^2 + 4*y^2"}),
        lambda law: [*law.steer(POINTS).ravel(), law.paths.sum(), law.cost],
    ),
    "simplex": (lambda: wasserflow.simplex(EXAMPLES / "three_states.toml", paths=32), lambda run: run.paths),
    "flow": (
        lambda: wasserflow.flow(pd.read_csv(EXAMPLES / "cross.csv"), steps=200),
        lambda model: model.generate(50, seed=1),
    ),
    "lm": (
        lambda: wasserflow.lm(EXAMPLES / "fables.txt", valid=EXAMPLES / "fable.txt", **SMALL),
        lambda model: model.generate("The ", tokens=20),
    ),
    "eit": (
        lambda: wasserflow.eit(pd.read_csv(EXAMPLES / "phantom.csv"), "water", "phantom", draws=64, grid=6),
        lambda image: image.classes + image.p_resistive[0],
    ),
}


@pytest.mark.filterwarnings("ignore:taking a disc")
@pytest.mark.parametrize("name", SOLVERS)
def test_a_result_survives_pickling_copying_and_saving(name, tmp_path):
    make, use = SOLVERS[name]
    result = make()
    result.save(tmp_path / "first")
    loaded = wasserflow.load(tmp_path / "first")
    pickle.loads(pickle.dumps(loaded)).save(tmp_path / "second")
    shutil.copytree(tmp_path / "second", tmp_path / "bare", ignore=shutil.ignore_patterns(".wasserflow*"))
    unpickled = pickle.loads(pickle.dumps(result))
    for twin in (unpickled, copy.deepcopy(result), loaded, wasserflow.load(tmp_path / "bare")):
        assert type(twin) is type(result) and (twin.trusted, twin.notes) == (result.trusted, result.notes)
        assert np.array_equal(use(twin), use(result))
    assert repr(unpickled) == repr(result)


def test_runs_of_format_1_load(tmp_path):
    assert wasserflow.load(ROOT / "tests/regression/format-1").draws.ndim == 2
    shutil.copy(ROOT / "tests/flow/format-1/model.safetensors", tmp_path)
    assert wasserflow.load(tmp_path).generate(3).shape[0] == 3
    assert wasserflow.load(ROOT / "tests/lm/format-1").generate("a", tokens=3)
    assert wasserflow.load(ROOT / "tests/lm/format-1").evaluate(EXAMPLES / "fable.txt")["loss"] > 0
    np.testing.assert_allclose(wasserflow.load(ROOT / "tests/product/simplex-format-1").paths.sum(2), 1)
    with pytest.raises(ValueError, match="no finished run"):
        wasserflow.load(EXAMPLES)


@pytest.mark.parametrize(("name", "method"), [("evolve", "log_density"), ("control", "steer")])
def test_columns_are_matched_by_name(name, method):
    use = getattr(SOLVERS[name][0](), method)
    expected = use(POINTS.to_numpy())
    shuffled = {"id": ["a", "b"], "y": POINTS.y.to_numpy(), "x": POINTS.x.to_numpy()}
    by_index = {"x": POINTS.x, "y": POINTS.y[::-1]}
    for points in (
        shuffled,
        pd.DataFrame(shuffled),
        pl.DataFrame(shuffled),
        by_index,
        pd.DataFrame(POINTS.to_numpy()),
    ):
        assert np.array_equal(use(points), expected)
    assert np.array_equal(use(POINTS.iloc[0][::-1]), use([-1.0, 1.0]))
    with pytest.raises(ValueError, match="no column 'y'"):
        use(POINTS.rename(columns={"y": "z"}))


def test_rows_are_matched_by_index():
    x, y = PATIENTS.drop(columns="y"), PATIENTS.y
    assert np.array_equal(wasserflow.lasso(x, y.sort_values()).draws, wasserflow.lasso(x, y).draws)
    with pytest.raises(ValueError, match="index of the response"):
        wasserflow.lasso(x, y.set_axis(y.index + 1))
    cloud = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    moved = wasserflow.rwpo_step(cloud, 0.5, velocity=-cloud[["b", "a"]][::-1])
    assert np.array_equal(moved, wasserflow.rwpo_step(cloud.to_numpy(), 0.5, velocity=-cloud.to_numpy()))


def test_remedies_and_notes_reach_python(tmp_path):
    chain = EXAMPLES / "three_states.toml"
    with pytest.raises(wasserflow.UntrustedError, match="shorten step=") as raised:
        wasserflow.simplex(chain, paths=32, step=0.1, tolerance=1e-9)
    untrusted = pickle.loads(pickle.dumps(raised.value)).result
    wasserflow.simplex(chain, paths=32).save(tmp_path)
    with pytest.raises(OSError, match="trusted result"):
        untrusted.save(tmp_path)
    untrusted.save(tmp_path, force=True)
    assert wasserflow.load(tmp_path).distrust == untrusted.distrust
    with pytest.warns(UserWarning, match="collapse"):
        wasserflow.rwpo_step([[0.0], [1.0]], 2.0, l1=1.0)
    with pytest.raises(ValueError, match="paths="):
        wasserflow.simplex(chain, paths=-1)


def test_a_long_run_shows_the_time_left_and_answers_an_interrupt(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

        def write(self, text):
            if "left" in text:
                raise KeyboardInterrupt

    monkeypatch.setattr(sys, "stderr", Terminal())
    with pytest.raises(KeyboardInterrupt):
        wasserflow.rwpo_step(np.random.default_rng(0).normal(size=(500_000, 8)), 4.0)
