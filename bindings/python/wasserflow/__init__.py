"""Clouds of particles that stand for a probability density.

`sample` draws from any density with a gradient, and `lasso` fits a Bayesian lasso. `evolve` solves a
Fokker-Planck equation, `control` steers a density, and `rwpo_step` applies the RWPO layer. The layers
for PyTorch are in `wasserflow.torch`.
"""

from ._control import Control, control
from ._evolve import Evolution, evolve
from ._lasso import Regression, lasso
from ._native import VERSION
from ._posterior import Posterior, Summary
from ._rwpo import rwpo_step
from ._sample import sample
from ._trust import UntrustedError

__version__ = VERSION
__all__ = [
    "Control",
    "Evolution",
    "Posterior",
    "Regression",
    "Summary",
    "UntrustedError",
    "control",
    "evolve",
    "lasso",
    "rwpo_step",
    "sample",
]
