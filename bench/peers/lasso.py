"""Times `lasso::fit` beside nuts-rs, which calls the same gradient code. bench/sample does the work."""

import re
from collections.abc import Iterator

from timing import Row, build, run, wanted

TABLES = """diabetes_weak diabetes_strong diabetes_sigma_lambda diabetes64 diabetes64_sigma_lambda wide_sigma
poisson_lambda breast_lambda logistic5000 poisson5000"""


def rows() -> Iterator[Row]:
    for name in TABLES.split():
        if wanted(job := f"sample, {name}"):
            output = run(build("sample"), name).output
            ((ours, peer),) = re.findall(rf"{name} +\w+ +\d+ +([\d.]+).* nuts-rs +([\d.]+) ms", output)
            yield Row(job, "Rust", float(ours) / 1e3, {"nuts-rs": float(peer) / 1e3})
