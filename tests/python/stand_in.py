"""The layers' CUDA path, on the CPU stand-in for the driver, whose memory is the host's.

It needs a wheel with kernels, and is run by name. PyTorch's own CUDA side plays no part.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from test_torch import normal
from wasserflow import _native

DRIVER = ctypes.CDLL("libcuda.so.1")


def on_card(values):
    """An array in memory from the driver."""
    address = ctypes.c_uint64()
    assert DRIVER.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(values.nbytes)) == 0
    array = np.ctypeslib.as_array((ctypes.c_float * values.size).from_address(address.value))
    array[:] = values.ravel()
    return array


def lent(arrays):
    return [(array.ctypes.data, array.size) for array in arrays]


def both_ways(operator, place, hold, inputs, results):
    inputs, adjoints = [*map(hold, inputs)], [hold(np.cos(inputs[n])) for n in range(results)]
    outputs, gradients = ([hold(array * np.nan) for array in arrays] for arrays in (adjoints, inputs))
    recording = operator.apply(place, lent(inputs), [True] * len(inputs), lent(outputs))
    recording.pull(lent(adjoints), lent(gradients))
    return outputs + gradients


@pytest.mark.parametrize("stream", [0, 0x5000])
@pytest.mark.parametrize(
    ("operator", "shapes", "results"),
    [
        (_native.Operator.rwpo((70, 3), 0.5, 0.3, 1.0, "joint"), [(70, 3)], 1),
        (_native.Operator.softmax((2, 33, 5), True), [(2, 33, 5)] * 2 + [(5, 5)] * 3, 2),
        (_native.Operator.linear((2, 33, 5), False, None), [(2, 33, 5)] * 2 + [(5, 5)] * 2, 2),
    ],
)
def test_borrowed_memory_gives_the_cpus_results_and_is_not_freed(operator, shapes, results, stream):
    inputs = [tensor.detach().numpy() for tensor in normal(*shapes, scale=0.5, dtype=torch.float32)]
    expected = both_ways(operator, SimpleNamespace(double=False), np.ravel, inputs, results)
    found = both_ways(operator, SimpleNamespace(card=0, stream=stream), on_card, inputs, results)
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4 * abs(wanted).max(), equal_nan=False)
        assert DRIVER.cuMemFree_v2(ctypes.c_uint64(got.ctypes.data)) == 0


def test_an_absent_card_is_an_error():
    operator = _native.Operator.rwpo((2, 1), 0.5, 0.0, 1.0, "joint")
    with pytest.raises(RuntimeError, match="INVALID_DEVICE"):
        operator.apply(SimpleNamespace(card=1, stream=0), [], [], [])
