from concurrent.futures import ThreadPoolExecutor
from functools import partial

import oracles
import pytest
import torch
import wasserflow.torch as layers
from torch.autograd import gradcheck
from torch.testing import assert_close

FORCES = [
    ("softmax_forces", 3, {}),
    ("softmax_forces", 3, {"causal": True}),
    ("linear_forces", 2, {}),
    ("linear_forces", 2, {"causal": True}),
    ("linear_forces", 2, {"causal": True, "divisor": 200}),
]


def normal(*shapes, scale=1.0, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [(scale * torch.randn(shape, generator=generator)).to(dtype).requires_grad_() for shape in shapes]


def with_gradients(function, inputs):
    """The results, and the gradients of a fixed weighting of them, in float64."""
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    adjoints = normal(*(result.shape for result in results), dtype=results[0].dtype)
    return [tensor.double() for tensor in (*results, *torch.autograd.grad(results, inputs, adjoints))]


def assert_agree(ours, oracle, inputs, tolerance):
    exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
    for got, expected in zip(with_gradients(ours, inputs), with_gradients(oracle, exact), strict=True):
        assert_close(got, expected, rtol=0, atol=tolerance * max(1, expected.abs().max().item()))


@pytest.mark.parametrize("kernel", ["joint", "coordinate"])
def test_gradcheck_passes_for_every_argument_of_the_rwpo_layer(kernel):
    settings = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (0.3, [0.2, 1, 2], 1.5)]

    def call(layer, x, velocity, h, l1, beta):
        return layer(x, h, l1=l1, beta=beta, velocity=velocity, kernel=kernel)

    inputs = [*normal((7, 3), (7, 3)), *settings]
    assert gradcheck(partial(call, layers.rwpo), inputs)
    assert_agree(partial(call, layers.rwpo), partial(call, oracles.rwpo), inputs, 1e-10)
    assert gradcheck(partial(layers.rwpo, step_size=0.3, l1=0.5, kernel=kernel), normal((2, 5, 3)))


@pytest.mark.parametrize(("name", "matrices", "options"), FORCES)
def test_gradcheck_passes_for_the_forces(name, matrices, options):
    for shape in [(5, 3), (2, 4, 3)]:
        inputs = normal(shape, shape, *[(3, 3)] * matrices, scale=0.6)
        assert gradcheck(partial(getattr(layers, name), **options), inputs)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (33, 1), (129, 7), (70, 65)])
def test_layers_and_their_gradients_are_their_definitions(dtype, tolerance, n, d):
    ours, oracle = (lambda x, of=of: of.rwpo(x, d / 4, l1=0.5 / d, beta=2.0) for of in (layers, oracles))
    assert_agree(ours, oracle, normal((n, d), dtype=dtype), tolerance)
    for name, matrices, options in FORCES:
        inputs = normal((2, n, d), (2, n, d), *[(d, d)] * matrices, scale=0.7 * d**-0.33, dtype=dtype)
        ours, oracle = (partial(getattr(of, name), **options) for of in (layers, oracles))
        assert_agree(ours, oracle, inputs, tolerance)


def test_a_stack_may_be_strided_changed_in_place_and_pulled_back_twice_elsewhere():
    def stack(of, x):
        for _ in range(3):
            x = of.rwpo(x.T.contiguous().T, 0.5, l1=0.1).mul_(1.1)
        return x.sum()

    (x,) = normal((20, 3))
    loss, expected = stack(layers, x), torch.autograd.grad(stack(oracles, x), x)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            assert_close(pool.submit(torch.autograd.grad, loss, x, retain_graph=True).result(), expected)
            stack(layers, 2 * x)


def test_only_some_inputs_need_gradients():
    x, y, a, v = normal((9, 3), (9, 3), (3, 3), (3, 3))
    ours, oracle = (partial(of.linear_forces, x.detach(), y.detach(), divisor=4) for of in (layers, oracles))
    assert_agree(ours, oracle, [a, v], 1e-10)
    with torch.no_grad():
        assert_close(layers.rwpo(x, 0.5), oracles.rwpo(x, 0.5))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_single(dtype):
    (x,) = normal((40, 3), dtype=dtype)
    moved = layers.rwpo(x, 0.5)
    assert_close(moved, oracles.rwpo(x.double(), 0.5).to(dtype))
    assert torch.autograd.grad(moved.sum(), x)[0].dtype == dtype


def test_a_second_derivative_is_refused():
    (x,) = normal((4, 2))
    (gradient,) = torch.autograd.grad(layers.rwpo(x, 0.5).square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="twice"):
        gradient.sum().backward()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: layers.rwpo(x[0], 0.1), "shape"),
        (lambda x: layers.rwpo(x[:0], 0.1), "no zero"),
        (lambda x: layers.rwpo(x.long(), 0.1), "floating"),
        (lambda x: layers.rwpo(x, -1.0), "step"),
        (lambda x: layers.rwpo(x, 0.1, l1=-1.0), "negative"),
        (lambda x: layers.rwpo(x, 0.1, l1=-x[0].abs()), "negative"),
        (lambda x: layers.rwpo(x.to("meta"), 0.1), "not supported"),
        (lambda x: layers.linear_forces(x, x.T, x[:2], x[:2]), "shape of x"),
        (lambda x: layers.softmax_forces(x, x, x[:2], x, x[:2]), "mobility"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call(*normal((4, 2)))
