"""The layers' CUDA path, on the CPU stand-in for the driver, whose memory is the host's.

It needs a wheel with kernels, and is run by name. PyTorch's own CUDA side plays no part.
"""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from wasserflow import _native

DRIVER = ctypes.CDLL("libcuda.so.1")


def on_card(values):
    """An array in memory from the driver."""
    address, context = ctypes.c_uint64(), ctypes.c_void_p()
    assert DRIVER.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == DRIVER.cuCtxSetCurrent(context) == 0
    assert DRIVER.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(values.nbytes)) == 0
    array = np.ctypeslib.as_array((ctypes.c_float * values.size).from_address(address.value))
    array[:] = values.ravel()
    return array


def run(operator, place, backward, arrays):
    operator.run(place, backward, [(array.ctypes.data, array.size) for array in arrays], None)


def rwpo(place, normal, zeros):
    """Two clouds of 70 points in three dimensions, each padded to a multiple of 256 bytes."""
    operator, inputs = _native.Operator.rwpo((2, 70, 3), 0.5, "joint"), [normal(2, 256), zeros(2, 64)]
    inputs[1] += 0.25
    moved, shift, own, z_bar, bias_bar = (zeros(2, width) for width in (256, 256, 128, 256, 128))
    run(operator, place, False, [*inputs, moved, shift, own])
    run(operator, place, True, [*inputs, shift, own, normal(2, 256), zeros(2, 128), z_bar, bias_bar])
    return [moved, shift, own, z_bar, bias_bar]


def softmax(place, normal, zeros):
    operator, widths = _native.Operator.softmax((2, 33, 5), True), (5, 5, 5, 1)
    inputs, bars = ([make(66, width) for width in widths] for make in (normal, zeros))
    force, log_mass = zeros(66, 5), zeros(66, 1)
    run(operator, place, False, [*inputs, force, log_mass])
    run(operator, place, True, [*inputs, log_mass, normal(66, 5), normal(66, 1), *bars])
    return [force, log_mass, *bars]


def linear(place, normal, zeros):
    inputs, outputs = [normal(66, 5) for _ in range(3)], [zeros(66, 5) for _ in range(2)]
    for backward, out in zip((False, True), outputs, strict=True):
        run(_native.Operator.linear((2, 33, 5), None), place, backward, [*inputs, out])
    return outputs


def results(layer, place, hold):
    generator = np.random.default_rng(0)
    return layer(
        place,
        lambda *shape: hold(generator.standard_normal(shape, np.float32) / 2),
        lambda *shape: hold(np.zeros(shape, np.float32)),
    )


@pytest.mark.parametrize("stream", [0, 0x5000])
@pytest.mark.parametrize("layer", [rwpo, softmax, linear])
def test_borrowed_memory_gives_the_cpus_results_and_is_not_freed(layer, stream):
    expected = results(layer, SimpleNamespace(double=False), np.ravel)
    found = results(layer, SimpleNamespace(card=0, stream=stream), on_card)
    _native.empty_cache()
    for got, wanted in zip(found, expected, strict=True):
        assert wanted.any()
        np.testing.assert_allclose(got, wanted, atol=1e-4 * abs(wanted).max(), equal_nan=False)
        assert DRIVER.cuMemFree_v2(ctypes.c_uint64(got.ctypes.data)) == 0


def test_an_absent_card_is_an_error():
    with pytest.raises(RuntimeError, match="INVALID_DEVICE"):
        _native.Operator.linear((1, 2, 1), None).run(SimpleNamespace(card=1, stream=0), False, [], None)
