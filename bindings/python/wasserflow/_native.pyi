from collections.abc import Callable, Mapping
from os import PathLike
from types import SimpleNamespace
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from ._arrays import Array
from ._frames import Series

__all__ = [
    "MAX_DIMENSION",
    "MAX_EVALUATIONS",
    "PRECISION",
    "VERSION",
    "Fit",
    "Operator",
    "Run",
    "empty_cache",
    "load",
    "restore_linear",
    "run",
    "rwpo_step",
    "sample",
    "sample_stan",
    "summarise",
]

_Effort: TypeAlias = tuple[str, int, int, float, float | None]
_Model: TypeAlias = tuple[str, float | None, float | None, _Effort, bool]
_Layer: TypeAlias = tuple[float, list[float], float, str]
_Tensor: TypeAlias = tuple[int, int]

VERSION: str
MAX_DIMENSION: int
MAX_EVALUATIONS: int
PRECISION: float

def sample(
    value_and_grad: Callable[[Array], object],
    penalties: list[float],
    start: list[float] | None,
    quantities: tuple[list[str], Callable[[Array], object] | None, bool],
    one_mode: bool,
    effort: _Effort,
) -> tuple[Array, str]: ...
def sample_stan(
    library: str, model: int | tuple[str, int], effort: _Effort
) -> tuple[list[str], tuple[Array, str]]: ...
def summarise(draws: Array) -> Array: ...
def rwpo_step(
    particles: NDArray[Any],
    velocity: NDArray[Any] | None,
    settings: _Layer,
    steps: int,
    allow_duplicates: bool,
) -> tuple[NDArray[Any], list[str]]: ...
def restore_linear(
    data: Array,
    operator: tuple[Any, ...],
    prior: str | tuple[Any, ...],
    shape: list[int],
    settings: tuple[float | None, float | None, str, int | None, int],
) -> Run: ...
def run(
    arguments: list[str], given: dict[str, bytes], drift: Callable[[float, Array], Any] | None = None
) -> Run: ...
def empty_cache() -> None: ...
def load(folder: str | PathLike[str]) -> Run: ...

@final
class Fit:
    def __new__(cls, frame: list[Series], choices: Mapping[str, object], model: _Model) -> Fit: ...
    def drawn(self) -> tuple[Array, str]: ...
    def names(self) -> list[str]: ...
    def predict(self, frame: list[Series], count: int, keep: list[str]) -> tuple[Array, list[str]]: ...
    def pointwise(self, most_values: int) -> tuple[Array, int, Array, Array] | None: ...
    def files(self) -> dict[str, bytes]: ...
    @staticmethod
    def of_files(files: dict[str, bytes]) -> Fit: ...
    def run(self) -> Run: ...
    @staticmethod
    def of(run: Run) -> Fit: ...

@final
class Run:
    def __new__(cls, kind: str, text: str, files: dict[str, bytes]) -> Run: ...
    def kind(self) -> str: ...
    def record(self) -> str: ...
    def distrust(self) -> str | None: ...
    def files(self, only: str | None) -> dict[str, bytes]: ...
    def save(self, folder: str | PathLike[str], force: bool) -> None: ...

@final
class Operator:
    @staticmethod
    def rwpo(shape: tuple[int, int, int], sharpness: float, name: str) -> Operator: ...
    @staticmethod
    def softmax(shape: tuple[int, int, int], causal: bool) -> Operator: ...
    @staticmethod
    def linear(shape: tuple[int, int, int], divisor: int | None) -> Operator: ...
    def run(
        self, place: SimpleNamespace, backward: bool, tensors: list[_Tensor], openmp: int | None
    ) -> None: ...
