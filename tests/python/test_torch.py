"""The PyTorch layers. `WASSERFLOW_TORCH_DEVICE=cuda` runs them on a card, where they are in float32."""

import io
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import oracles
import pytest
import torch
import wasserflow.torch as layers
from torch import func, nn
from torch.autograd import forward_ad, functional, gradcheck, gradgradcheck

DEVICE = torch.device(os.environ.get("WASSERFLOW_TORCH_DEVICE", "cpu"))
WIDEST = torch.float64 if DEVICE.type == "cpu" else torch.float32
TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-4}
in_double = pytest.mark.skipif(WIDEST != torch.float64, reason="differences need float64")

FORCES = [
    ("softmax_forces", 3, {}),
    ("softmax_forces", 3, {"causal": True}),
    ("linear_forces", 2, {}),
    ("linear_forces", 2, {"causal": True}),
    ("linear_forces", 2, {"causal": True, "divisor": 200}),
]


def normal(*shapes, scale=1.0, dtype=WIDEST, device=DEVICE):
    generator = torch.Generator().manual_seed(0)
    drawn = [scale * torch.randn(shape, generator=generator) for shape in shapes]
    return [tensor.to(device, dtype).requires_grad_() for tensor in drawn]


def leaves(tree):
    return [tree] if isinstance(tree, torch.Tensor) else [leaf for branch in tree for leaf in leaves(branch)]


def assert_near(found, wanted, tolerance=TOLERANCE[WIDEST]):
    for got, expected in zip(leaves(found), leaves(wanted), strict=True):
        limit = tolerance * max(1, expected.abs().max().item())
        torch.testing.assert_close(got.double(), expected.double(), rtol=0, atol=limit)


def with_gradients(function, inputs):
    """The results, and the gradients of a fixed weighting of them."""
    results = leaves(function(*inputs))
    adjoints = normal(*(result.shape for result in results), dtype=results[0].dtype)
    return [*results, *torch.autograd.grad(results, inputs, adjoints)]


def doubles(inputs):
    return [tensor.detach().double().requires_grad_() for tensor in inputs]


def assert_agree(ours, oracle, inputs):
    found, wanted = with_gradients(ours, inputs), with_gradients(oracle, doubles(inputs))
    assert_near(found, wanted, TOLERANCE[inputs[0].dtype])


def rwpo_of(module, kernel):
    def call(x, velocity, h, l1, beta):
        return module.rwpo(x, h, l1=l1, beta=beta, velocity=velocity, kernel=kernel)

    return call


@pytest.fixture(params=["joint", "coordinate", *FORCES], ids=str)
def case(request):
    """A layer, its oracle, and small inputs that all have gradients."""
    if isinstance(request.param, str):
        settings = [torch.tensor(x, dtype=WIDEST, device=DEVICE) for x in (0.3, [0.2, 2], 1.5)]
        inputs = [*normal((2, 4, 2), (2, 4, 2)), *(x.requires_grad_() for x in settings)]
        return rwpo_of(layers, request.param), rwpo_of(oracles, request.param), inputs
    name, matrices, options = request.param
    inputs = normal((2, 4, 2), (2, 4, 2), *[(2, 2)] * matrices, scale=0.6)
    return partial(getattr(layers, name), **options), partial(getattr(oracles, name), **options), inputs


def energy(layer):
    return lambda *inputs: sum(result.sin().sum() for result in leaves(layer(*inputs)))


@in_double
def test_derivatives_of_two_orders_match_differences(case):
    layer, _, inputs = case
    assert gradcheck(layer, inputs, fast_mode=True, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(layer, inputs, fast_mode=True, check_fwd_over_rev=True)


def penalty(f, inputs):
    gradients = torch.autograd.grad(f(*inputs), inputs, create_graph=True)
    return torch.autograd.grad(sum(gradient.square().sum() for gradient in gradients), inputs)


def dual(f, inputs):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(*(forward_ad.make_dual(x, x.cos()) for x in inputs)))


def along(f):
    return lambda *inputs: func.jvp(f, inputs, tuple(x.cos() for x in inputs))[1]


DERIVATIVES = {
    "penalty": penalty,
    "dual": dual,
    "functional.jvp": lambda f, inputs: functional.jvp(f, inputs, tuple(x.cos() for x in inputs)),
    "functional.hessian": lambda f, inputs: functional.hessian(
        lambda x: f(x, *inputs[1:]), inputs[0], vectorize=True
    ),
    "grad": lambda f, inputs: func.grad(f, tuple(range(len(inputs))))(*inputs),
    "hessian": lambda f, inputs: func.hessian(f)(*inputs),
    "jacrev twice": lambda f, inputs: func.jacrev(func.jacrev(f))(*inputs),
    "jvp twice": lambda f, inputs: along(along(f))(*inputs),
    "grad of jvp": lambda f, inputs: func.grad(along(f))(*inputs),
    "vmap of grad": lambda f, inputs: func.vmap(func.grad(f))(*(torch.stack([x, x / 2]) for x in inputs)),
}


def test_every_way_to_differentiate_agrees_with_the_definition(case):
    layer, oracle, inputs = case
    for name, derivative in DERIVATIVES.items():
        print(name)
        assert_near(
            derivative(energy(layer), tuple(inputs)), derivative(energy(oracle), tuple(doubles(inputs)))
        )


@pytest.mark.parametrize("dtype", dict.fromkeys([WIDEST, torch.float32]), ids=str)
@pytest.mark.parametrize(("n", "d"), [(1, 2), (33, 1), (290, 7), (70, 65)])
def test_values_gradients_and_tangents_are_their_definitions(dtype, n, d):
    pairs = [
        (
            *(partial(of.rwpo, step_size=d / 4, l1=0.5 / d, beta=2.0) for of in (layers, oracles)),
            normal((clouds, n, d), dtype=dtype),
        )
        for clouds in (1, 3, 9)
    ]
    for name, matrices, options in FORCES:
        inputs = normal((2, n, d), (2, n, d), *[(d, d)] * matrices, scale=0.7 * d**-0.33, dtype=dtype)
        pairs.append((*(partial(getattr(of, name), **options) for of in (layers, oracles)), inputs))
    for ours, oracle, inputs in pairs:
        assert_agree(ours, oracle, inputs)
        with torch.no_grad():
            assert_near(along(ours)(*inputs), along(oracle)(*doubles(inputs)), TOLERANCE[dtype])


def test_vmap_takes_any_axis_of_any_argument(case):
    layer, _, inputs = case
    for n, x in enumerate(inputs):

        def of_one(x, n=n):
            return leaves(layer(*inputs[:n], x, *inputs[n + 1 :]))

        each = zip(of_one(x), of_one(x / 2), strict=True)
        assert_near(func.vmap(of_one, -1)(torch.stack([x, x / 2], -1)), [torch.stack(pair) for pair in each])


def test_opcheck_passes():
    operators = torch.ops.wasserflow
    q, k, v, _, kappa = inputs = normal(*[(2, 5, 3)] * 4, (2, 5, 1), scale=0.5, dtype=torch.float32)
    threshold = k[:, :1].abs().detach().requires_grad_()
    _, shift, own = operators.rwpo(q, threshold, 0.7, "joint", True)
    log_mass = operators.softmax_force(*inputs, True, 1e30)[-1]
    for operator, arguments in [
        (operators.rwpo, (q, threshold, 0.7, "coordinate", True)),
        (operators.rwpo_backward, (v, q, threshold, shift, own, 0.7, "joint", True)),
        (operators.softmax_force, (*inputs, True, 1e30)),
        (operators.softmax_force_backward, (q, k, kappa, *inputs, log_mass, True)),
        (operators.linear_attention, (q, k, v, None, False)),
    ]:
        torch.library.opcheck(operator.default, arguments)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.rwpo = layers.RWPO(0.5, dim=4, learn=["l1", "step_size"])
        self.softmax = layers.SympFormerBlock(4, 2)
        self.linear = layers.SympFormerBlock(4, 2, attention="linear", causal=True)

    def forward(self, x, padding):
        x = layers.rwpo(self.rwpo(x), 0.3, l1=0.2)
        return self.linear(*self.softmax(x, padding_mask=padding), padding_mask=padding)[0]


def test_a_model_compiles_whole_and_is_exported():
    model = Stack().to(DEVICE, WIDEST)
    small, large = ((x, x[..., 0] > 1) for x in normal((2, 5, 4), (3, 9, 4)))
    compiled = torch.compile(
        model, fullgraph=True, backend=os.environ.get("WASSERFLOW_TORCH_BACKEND", "aot_eager")
    )
    assert_near(*(with_gradients(lambda x, f=f: f(x, small[1]), small[:1]) for f in (compiled, model)))

    sizes = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}
    torch.export.save(torch.export.export(model, small, dynamic_shapes=(sizes, sizes)), file := io.BytesIO())
    exported = torch.export.load(file).module()
    for derivative in func.grad, along:
        assert_near(*(derivative(energy(lambda x, f=f: f(x, large[1])))(large[0]) for f in (exported, model)))


def test_transforms_compile():
    def gradients(x):
        return func.vmap(func.grad(energy(partial(layers.rwpo, step_size=0.4, l1=0.3))))(x)

    x = normal((3, 5, 2))[0].detach()
    assert_near(torch.compile(gradients, fullgraph=True, backend="aot_eager")(x), gradients(x))


@pytest.mark.parametrize(("name", "matrices", "options"), [FORCES[1], FORCES[3]])
@pytest.mark.parametrize(("part", "value"), [(0, math.nan), (0, math.inf), (1, math.nan), (1, -math.inf)])
def test_a_later_token_reaches_no_earlier_row(name, matrices, options, part, value):
    layer = partial(getattr(layers, name), **options)
    state = normal((2, 70, 8), (2, 70, 8), dtype=torch.float32)
    squares = normal(*[(8, 8)] * matrices, scale=0.1, dtype=torch.float32)

    def earlier(*state):
        return [torch.cat([result[0, :50], result[1]]) for result in layer(*state, *squares)]

    def seen():
        values, (x_bar, y_bar) = (found := with_gradients(earlier, state))[:2], found[2:]
        return [*values, x_bar[:, :50], y_bar[:, :50], *func.jvp(earlier, tuple(state), tuple(tangents))[1]]

    tangents = [x.detach().cos() for x in state]
    clean = seen()
    state[part].data[0, 50, 3] = value
    for got, expected in zip(seen(), clean, strict=True):
        assert torch.equal(got, expected)
    assert not layer(*state, *squares)[1][0, 50:].isfinite().all(-1).any()


@pytest.mark.parametrize("causal", [False, True])
def test_the_softmax_force_is_right_wherever_it_is_finite_and_otherwise_raises(causal):
    ours, oracle = (partial(of.softmax_forces, causal=causal) for of in (layers, oracles))
    one = torch.eye(64, device=DEVICE)
    x, y = (x.detach() for x in normal((40, 64), (40, 64), dtype=torch.float32))
    close = 1 + x / 100
    # Scores near 64; near 95, under small values; and near -95, with no momentum to be scaled up.
    for x_and_y, a, u in [((close, y), 1, 1), ((close, y), 1.48, 1e-6), ((close, 0 * y), -1.48, 1e20)]:
        inputs = [part.clone().requires_grad_() for part in (*x_and_y, a * one, one, u * one)]
        exact = doubles(inputs)
        found, wanted = ours(*inputs)[1], oracle(*exact)[1]
        size = wanted.abs().max().item()
        assert_near(found.double() / size, wanted / size, 1e-4)
        weight = 1e-6 if a > 0 else 1e6
        pulled = torch.autograd.grad([weight * found.sum(), weight * wanted.sum()], [inputs[0], exact[0]])
        assert_near(*(gradient.double() / weight / size for gradient in pulled), 1e-4)
    for parts in [(1.5 * x, y, one, one, one), (close, y, -2 * one, one, one)]:
        with pytest.raises(OverflowError, match="Scale the score matrix"):
            ours(*parts)
    with pytest.raises(OverflowError):
        ours(*(part.half() for part in (close, y, one / 4, one, one)))


def test_a_stack_may_be_strided_changed_in_place_and_pulled_back_twice_elsewhere():
    def stack(of, x):
        for _ in range(3):
            x = of.rwpo(x.T.contiguous().T, 0.5, l1=0.1).mul_(1.1)
        return x.sum()

    (x,) = normal((20, 3))
    loss, expected = stack(layers, x), torch.autograd.grad(stack(oracles, x), x)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            assert_near(pool.submit(torch.autograd.grad, loss, x, retain_graph=True).result(), expected)
            layers.empty_cache()


def test_a_batch_that_puts_pytorchs_threads_to_sleep_is_its_clouds():
    (z,) = normal((40, 70, 16))
    assert_near(layers.rwpo(z, 2.0, l1=0.3), torch.stack([layers.rwpo(one, 2.0, l1=0.3) for one in z]))


def test_a_nan_stays_in_its_own_cloud():
    (x,) = normal((3, 60, 2))
    expected = layers.rwpo(x, 0.5)
    x.data[1, 7, 0] = math.nan
    moved = layers.rwpo(x, 0.5)
    assert torch.equal(moved[::2], expected[::2]) and moved[1, 7].isnan().any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_summed_in_single(dtype):
    (x,) = normal((40, 3), dtype=dtype)
    moved = layers.rwpo(x, 0.5)
    torch.testing.assert_close(moved, oracles.rwpo(x.double(), 0.5).to(dtype))
    assert torch.autograd.grad(moved.sum(), x)[0].dtype == dtype


def test_a_model_runs_under_autocast():
    model, (x,) = Stack().to(DEVICE), normal((2, 9, 4), dtype=torch.float32)
    with torch.autocast(DEVICE.type, torch.bfloat16):
        found = model(x, x[..., 0] > 1)
    assert_near(found, model(x, x[..., 0] > 1), 0.05)
    assert torch.autograd.grad(found.square().sum(), x)[0].isfinite().all()


def test_learned_settings_stay_positive_when_the_loss_wants_them_negative():
    layer = layers.RWPO(0.5, 0.2, dim=3, learn=["l1", "step_size", "beta"], device=DEVICE, dtype=WIDEST)
    x = normal((30, 3))[0].detach()
    assert_near(layer(x), oracles.rwpo(x.double(), 0.5, 0.2))
    optimiser = torch.optim.Adam(layer.parameters(), 1.0)
    for _ in range(40):
        optimiser.zero_grad()
        (layer(x) - 2 * x).square().mean().backward()
        optimiser.step()
    assert (layer.l1 > 0).all() and (layer.l1 < 0.01).all() and layer(x).isfinite().all()


@pytest.mark.parametrize("attention", ["softmax", "linear"])
@pytest.mark.parametrize("causal", [False, True])
def test_a_block_is_its_equations_and_padding_is_as_good_as_cut_out(attention, causal):
    torch.manual_seed(0)
    block = layers.SympFormerBlock(6, 2, attention=attention, causal=causal).to(DEVICE, WIDEST)
    for parameter in block.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    weights = {name: parameter.double() for name, parameter in block.named_parameters()}
    oracle = partial(oracles.block, weights, 2, attention, causal, 1.5)
    state = normal((3, 7, 6), (3, 7, 6))
    assert_agree(lambda x, y: block(x, y, 1.5)[:2], oracle, state)

    padding = torch.tensor([[1, 1, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1, 1], [1] * 7], device=DEVICE).bool()

    def padded(*state):
        state = [part.masked_fill(padding[..., None], math.nan) for part in state]
        moved = block(*state, 1.5, padding_mask=padding)[:2]
        assert not any(part[padding].any() for part in moved)
        return [part[~padding] for part in moved]

    def cut(x, y):
        each = [oracle(x[n, ~padding[n]], y[n, ~padding[n]]) for n in range(2)]
        return [torch.cat(parts) for parts in zip(*each, strict=True)]

    assert_agree(padded, cut, state)


def test_shapes_are_found_without_memory():
    x = torch.empty(2, 5, 4, device="meta")
    assert Stack().to("meta")(x, x[..., 0] > 0).shape == x.shape


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: layers.rwpo(x[0], 0.1), "shape"),
        (lambda x: layers.rwpo(x[:0], 0.1), "no zero"),
        (lambda x: layers.rwpo(x.long(), 0.1), "floating"),
        (lambda x: layers.rwpo(x, -1.0), "step"),
        (lambda x: layers.rwpo(x, -x.abs().max(), beta=-x.abs().max()), "above zero"),
        (lambda x: layers.rwpo(x, 0.1, l1=-1.0), "negative"),
        (lambda x: layers.rwpo(x, 0.1, l1=-x[0].abs()), "negative"),
        (lambda x: layers.rwpo(x, 0.1, kernel="both"), "kernel"),
        (lambda x: layers.linear_forces(x, x.T, x[:2], x[:2]), "shape of x"),
        (lambda x: layers.softmax_forces(x, x, x[:2], x, x[:2]), "mobility"),
        (lambda x: layers.RWPO(0.1, 0.0), "start above zero"),
        (lambda x: layers.SympFormerBlock(6, 4), "multiple of heads"),
        (lambda x: layers.SympFormerBlock(2)(x, padding_mask=x[:, 0]), "bool"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call(*normal((4, 2)))
