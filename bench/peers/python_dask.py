"""Time `wasserflow.sample` on a local Dask cluster of two processes, beside a serial run.

The likelihood either computes or waits for a fixed time at each point. On two cores, computing also
competes with Dask's scheduler; waiting stands for workers on other machines.
"""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import wasserflow
from distributed import Client
from numpy.typing import NDArray
from timing import Row, wanted

Array = NDArray[np.float64]
SECONDS_A_POINT = 0.004


def slow_bowl(computing: bool, points: Array) -> tuple[Array, Array]:
    if computing:
        end = time.thread_time() + SECONDS_A_POINT * len(points)
        while time.thread_time() < end:
            sum(range(1000))
    else:
        time.sleep(SECONDS_A_POINT * len(points))
    return 0.5 * ((points - 1) ** 2).sum(1), points - 1


def rows() -> Iterator[Row]:
    for computing in (True, False):
        if not wanted(job := f"Dask, 2 workers, {'computing' if computing else 'waiting'} 4 ms a point"):
            continue
        sample = partial(wasserflow.sample, partial(slow_bowl, computing), 5)
        began = time.perf_counter()
        serial = sample()
        alone = time.perf_counter() - began
        with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
            client.run(slow_bowl, computing, np.zeros((1, 5)))
            began = time.perf_counter()
            spread = sample(executor=client.get_executor(), tasks=2)
            seconds = time.perf_counter() - began
        assert np.array_equal(spread.draws, serial.draws)
        yield Row(job, "Python", seconds, {"serial": alone}, f"the same draws; {serial.evaluations} points")
