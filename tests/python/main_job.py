"""Fits the README's regression with an installed package, and compares it with stored draws.

It needs only NumPy, so it can try a wheel on any platform: python -I main_job.py
"""

import json
from pathlib import Path

import numpy as np
import wasserflow

ROOT = Path(__file__).parents[2]

if __name__ == "__main__":
    table = np.loadtxt(ROOT / "examples/diabetes.csv", delimiter=",", skiprows=1)
    reference = json.loads((ROOT / "tests/posteriors/diabetes_sigma_lambda.json").read_text("utf-8"))
    mean, sd = np.array(reference["mean"]), np.array(reference["sd"])

    # The reference has no intercept.
    draws = wasserflow.lasso(table[:, :-1], table[:, -1], standardized=True).draws[:, 1:]
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - mean) / sd, 0.05)
    np.testing.assert_array_less(np.abs(draws.std(axis=0) / sd - 1), 0.05)
    print(f"wasserflow {wasserflow.__version__} agrees with the reference posterior")
