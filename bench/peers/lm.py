"""Times a training step of the language model beside PyTorch, eager and compiled, in float32 on all cores.

Each contender is a process of its own, so the note can give its peak memory. The peer is _lm_torch.py,
whose learned scalars are constants. Ours learns them, reads real batches and checks its state as it goes.
"""

from __future__ import annotations

import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from timing import ROOT, Row, program, run, wanted

KINDS = {
    "baseline": ["--block", "baseline"],
    "linear": ["--block", "presymp_euler", "--attention", "linear"],
    "softmax": ["--block", "presymp_euler"],
}
# The vocabulary, the layers, the width, the context and the batch, and the kinds that are timed at that size.
SIZES = {
    (256, 4, 64, 128, 16): [*KINDS],
    (50_304, 4, 64, 128, 16): ["softmax"],
    (256, 2, 32, 64, 4): ["softmax"],
}


def inputs(folder: Path, vocabulary: int) -> list[object]:
    """Writes random words and a tokenizer with a token for each, and returns the options that name them."""
    words = [f"w{n}" for n in range(vocabulary)]
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {
            "type": "WordLevel",
            "vocab": {word: n for n, word in enumerate(words)},
            "unk_token": words[0],
        },
    }
    paths = [folder / name for name in ["train.txt", "valid.txt", "tokenizer.json"]]
    rng = random.Random(0)
    texts = [" ".join(rng.choices(words, k=count)) for count in [200_000, 1000]]
    for path, text in zip(paths, [*texts, json.dumps(tokenizer)], strict=True):
        path.write_text(text)
    return [paths[0], "--valid", paths[1], "--tokenizer", paths[2]]


def rows() -> Iterator[Row]:
    os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT / "bench"), str(ROOT / "bench" / "gpu"), *sys.path])
    for size, kinds in SIZES.items():
        vocabulary, layers, width, context, batch = size
        for kind in kinds:
            job = f"Training step, {kind}, vocabulary {vocabulary:,}, {layers} × {width}, {batch} × {context} tokens"
            if not wanted(job):
                continue
            steps = max(10, int(4e10 / (batch * context * width * (vocabulary + 24 * layers * width))))
            shape = f"--layers {layers} --width {width} --context {context} --batch {batch} --steps {steps}"
            with tempfile.TemporaryDirectory() as folder:
                files = inputs(Path(folder), vocabulary)
                ours = run(
                    program(),
                    "lm",
                    "train",
                    *files,
                    *KINDS[kind],
                    *shape.split(),
                    "--device",
                    "cpu",
                    "--json",
                )
            peers = {
                f"PyTorch {mode}": run(sys.executable, "-m", "peers._lm_torch", kind, mode, *size)
                for mode in ["eager", "compiled"]
            }
            memory = ", ".join(f"{name} {peer.megabytes:.0f} MB" for name, peer in peers.items())
            seconds = {name: float(peer.output) for name, peer in peers.items()}
            note = f"{ours.megabytes:.0f} MB; {memory}"
            yield Row(job, "command", json.loads(ours.output)["seconds_per_step"], seconds, note)
