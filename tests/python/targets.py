"""Callbacks that a worker process can import."""

import numpy as np

MEAN, SD = np.array([1.0, -2.0, 30.0]), np.array([0.5, 1.0, 4.0])


def gaussian(x):
    z = (x - MEAN) / SD
    return 0.5 * (z * z).sum(1), z / SD


def failing(x):
    raise ZeroDivisionError("from the callback")


def assert_gaussian(posterior, mean=MEAN, sd=SD):
    summary = posterior.summary()
    assert posterior.trusted
    assert (abs(summary.mean - mean) <= 0.05 * sd).all() and (abs(summary.sd / sd - 1) <= 0.05).all()
