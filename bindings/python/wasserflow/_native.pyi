from collections.abc import Callable
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from ._arrays import Array
from ._frames import Series

__all__ = [
    "MAX_DIMENSION",
    "MAX_EVALUATIONS",
    "VERSION",
    "Fit",
    "Flow",
    "Operator",
    "Policy",
    "Recording",
    "lasso",
    "rwpo_step",
    "sample",
    "summarise",
]

_Sampler: TypeAlias = tuple[str, int, int]
_Model: TypeAlias = tuple[str, float | None, float | None, _Sampler, bool]
_Layer: TypeAlias = tuple[float, list[float], float, str]
_Tensor: TypeAlias = tuple[int, int]

VERSION: str
MAX_DIMENSION: int
MAX_EVALUATIONS: int

def sample(
    value_and_grad: Callable[[Array], object],
    penalties: list[float],
    start: list[float] | None,
    transform: tuple[Callable[[Array], object], int] | None,
    one_mode: bool,
    sampler: _Sampler,
) -> tuple[Array, str]: ...
def summarise(draws: Array) -> Array: ...
def lasso(predictors: Array, response: Array, model: _Model) -> tuple[Array, str]: ...
def rwpo_step(
    particles: NDArray[Any], velocity: NDArray[Any] | None, settings: _Layer, steps: int
) -> NDArray[Any]: ...

@final
class Fit:
    def __new__(cls, frame: list[Series], response: str, keep: list[str], model: _Model) -> Fit: ...
    def drawn(self) -> tuple[Array, str]: ...
    def names(self) -> list[str]: ...
    def predict(self, frame: list[Series]) -> tuple[Array, list[str]]: ...
    def save(self, folder: str | PathLike[str]) -> None: ...

@final
class Flow:
    def __new__(
        cls, problem: Path | str, method: str, seed: int, tolerance: float | None, particles: int | None
    ) -> Flow: ...
    def record(self) -> str: ...
    def particles(self) -> tuple[Array, Array]: ...
    def log_density(self, points: Array, time: float) -> Array: ...
    def save(self, folder: str | PathLike[str]) -> None: ...

@final
class Policy:
    def __new__(
        cls, problem: Path | str, optimizer: str, device: str, seed: int, max_iterations: int | None
    ) -> Policy: ...
    def record(self) -> str: ...
    def paths(self) -> Array: ...
    def steer(self, points: Array) -> tuple[Array, str | None]: ...
    def save(self, folder: str | PathLike[str]) -> None: ...

@final
class Operator:
    @staticmethod
    def rwpo(shape: tuple[int, int], step: float, l1: float, beta: float, name: str) -> Operator: ...
    @staticmethod
    def softmax(shape: tuple[int, int, int], causal: bool) -> Operator: ...
    @staticmethod
    def linear(shape: tuple[int, int, int], causal: bool, divisor: int | None) -> Operator: ...
    def apply(
        self, place: SimpleNamespace, inputs: list[_Tensor], wanted: list[bool], outputs: list[_Tensor]
    ) -> Recording: ...

@final
class Recording:
    def pull(self, adjoints: list[_Tensor], gradients: list[_Tensor | None]) -> None: ...
