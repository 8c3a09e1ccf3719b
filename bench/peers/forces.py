"""Times the softmax force, linear attention and multi-head attention beside PyTorch, in float32 on all cores.

`train` is the causal form, forward and backward. `infer` is the unmasked form, forward.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import partial

import torch
from timing import ROOT, Row, best_of, build, criterion_seconds, median_seconds, wanted

sys.path.append(str(ROOT / "bench/gpu"))
from torch_forces import call, forms

SHAPES = """
force,train,16,128,64 force,train,1,2048,16 force,train,3,1000,40 force,infer,1,2048,64 force,infer,1,8192,16
linear,train,16,128,64 linear,train,2,4096,48 heads,train,16,128,64 heads,train,2,1000,128
"""
NAMES = {"force": "Softmax force", "linear": "Linear attention", "heads": "Attention with 4 heads"}


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    for shape in SHAPES.split():
        kind, mode, *sizes = shape.split(",")
        (batches, n, d), train = map(int, sizes), mode == "train"
        what = "causal, with gradients" if train else "unmasked"
        if not wanted(job := f"{NAMES[kind]}, {what}, {batches} × {n:,} × {d}"):
            continue
        inputs = [*(torch.randn(4, batches, n, d) * d**-0.25), torch.randn(batches, n, 1)]
        timers = {
            name.replace("torch", "PyTorch"): partial(
                median_seconds, partial(call, form, train, *inputs), 0.3
            )
            for name, form in forms(kind, train).items()
        }
        times = best_of(2, {**timers, "ours": partial(criterion_seconds, build("forces"), shape)})
        yield Row(job, "Rust", times.pop("ours"), times)
