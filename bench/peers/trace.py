"""Times f, div f and Jᵀs + ∇div f of a tanh network beside JAX, in float32 on all cores.

`autodiff` is what users write today; `closed form` is the same algebra as ours, compiled by XLA.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from timing import Row, best_of, build, criterion_seconds, median_seconds, wanted

SHAPES = "64,2,32 16384,2,128 4096,100,128 4096,10,64,64 1024,100,128,128"

Layers = list[jax.Array]
Fields = tuple[jax.Array, jax.Array, jax.Array]


def autodiff(hidden: Layers, out: jax.Array, x: jax.Array, s: jax.Array) -> Fields:
    def velocity(a: jax.Array) -> jax.Array:
        for w in hidden:
            a = jnp.tanh(w @ a)
        return out @ a

    def one(x: jax.Array, s: jax.Array) -> Fields:
        f, pull = jax.vjp(velocity, x)
        div, grad_div = jax.value_and_grad(lambda x: jnp.trace(jax.jacfwd(velocity)(x)))(x)
        return f, div, pull(s)[0] + grad_div

    return jax.vmap(one)(x, s)


def closed_form(hidden: Layers, out: jax.Array, x: jax.Array, s: jax.Array) -> Fields:
    values = [x]
    for w in hidden:
        values.append(jnp.tanh(values[-1] @ w.T))
    slopes = [1 - a * a for a in values[1:]]
    if len(hidden) == 1:
        e = [(hidden[0] * out.T).sum(1)]
    else:
        m = hidden[1] * (hidden[0] @ out).T
        e = [slopes[1] @ m, slopes[0] @ m.T]
    y = s @ out
    for k in reversed(range(len(hidden))):
        y = (slopes[k] * (y - 2 * values[k + 1] * e[k])) @ hidden[k]
    return values[-1] @ out.T, (slopes[0] * e[0]).sum(1), y


def timer(function: Callable[..., object], *inputs: object) -> Callable[[], float]:
    compiled = jax.jit(function)
    return partial(median_seconds, lambda: jax.block_until_ready(compiled(*inputs)))


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)

    def normal(rows: int, columns: int, scale: float = 1.0) -> jax.Array:
        return jnp.asarray(scale * rng.standard_normal((rows, columns)), jnp.float32)

    square = normal(2048, 2048)
    peak = 2 * 2048**3 / timer(jnp.matmul, square, square)()
    for shape in SHAPES.split():
        n, d, *widths = map(int, shape.split(","))
        if not wanted(job := f"Jacobian trace, {n:,} × {d}, widths {widths}"):
            continue
        hidden = [normal(o, i, i**-0.5) for i, o in pairwise([d, *widths])]
        inputs = hidden, normal(d, widths[-1], widths[-1] ** -0.5), normal(n, d), normal(n, d)
        timers = {"JAX autodiff": timer(autodiff, *inputs), "JAX closed form": timer(closed_form, *inputs)}
        timers["ours"] = partial(criterion_seconds, build("trace"), shape)
        times = best_of(2, timers)
        ours = times.pop("ours")
        flops = n * (4 * d * (widths[0] + widths[-1]) + sum(8 * i * o for i, o in pairwise(widths)))
        yield Row(job, "Rust", ours, times, f"{flops / ours / peak:.0%} of a large matrix product's rate")
