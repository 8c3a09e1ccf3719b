"""The Bayesian lasso."""

import copyreg
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, floats
from ._frames import columns_of, in_order, in_python, is_frame, series
from ._job import Path, save, warn
from ._posterior import Posterior, Summary
from ._sample import Method, effort
from ._trust import vouched

Family = Literal["gaussian", "student", "logistic", "poisson", "negative-binomial"]
# ArviZ's pointwise arrays are thinned to about this many values each, which is 200 MB.
POINTWISE_VALUES = 25_000_000


class Regression(Posterior):
    """Draws of the intercept and the coefficients, then of the scales that were inferred."""

    def __init__(self, fit: _native.Fit, na: Collection[object] = ()) -> None:
        draws, text = fit.drawn()
        record = json.loads(text)
        notes = [*map(in_python, record["notes"])]
        distrust = record["distrust"] and in_python(record["distrust"])
        super().__init__(draws, record | {"notes": notes, "distrust": distrust}, fit.names(), record["seed"])
        self._fit, self._na, self._predictors = fit, na, len(record["sds"])
        self._encoding: dict[str, Any] = record["encoding"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression, (self._fit, self._na)

    def predict(
        self,
        data: Any,
        *,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        keep: str | Sequence[str] = (),
    ) -> Summary:
        """The distribution of a new response in each row of `data`, noise included.

        Args:
            data: A frame, whose columns are matched by name, or an array with the fit's columns in order.
                A row with a missing predictor gets NaN.
            offset, trials: Their values in each row, unless they are columns of the frame.
            keep: Columns whose values may lie far from those that were fitted.
        """
        kinds = {term["column"]: term["levels"] is not None for term in self._encoding["terms"]}
        is_positional = [*kinds] == array_names(len(kinds)) and not (is_frame(data) and "x[0]" in data)
        if is_frame(data) and not (is_positional and kinds):
            columns = columns_of(data, kinds)
            rows = len(next(iter(columns.values()), ()))
        else:
            x = matrix(data)
            if x.shape[1] != len(kinds):
                raise ValueError(f"the fit has {len(kinds)} columns, and these rows have {x.shape[1]}")
            columns, rows = dict(zip(kinds, x.T, strict=True)), len(x)
        for role, values in ("offset", offset), ("trials", trials):
            term = self._encoding[role]
            if values is not None and term is None:
                raise TypeError(f"the fit has no {role}")
            if values is not None:
                columns[term["column"]] = beside(role, values, columns)
            if term and term["column"] in columns:
                kinds[term["column"]] = False
            elif term and role == "offset":
                raise ValueError(f"the fit has an offset; give offset=, or the column {term['column']!r}")
        with reworded():
            table = [series(name, columns[name], kind, self._na) for name, kind in kinds.items()]
            values, notes = self._fit.predict(table, rows, names_in(keep))
        warn(map(in_python, notes))
        return Summary([str(row) for row in range(len(values))], *values.T)

    def save(self, folder: Path, *, force: bool = False) -> None:
        """Writes what `wasserflow sample --out` does, so that the command line can use the fit."""
        save(self._fit.run(), folder, force)

    def to_arviz(self) -> Any:
        """The draws for ArviZ, with the observed response `y`, its log likelihood and predictive draws.

        Those three are left out for over 20,000 rows or 4 million cells, and for a fit saved in format 1.
        """
        import xarray

        data, pointwise = super().to_arviz(), self._fit.pointwise(POINTWISE_VALUES)
        if pointwise is None:
            return data
        observed, thinning, *arrays = pointwise
        rows = {"row": range(len(observed))}
        axes = {
            "chain": range(self.chains),
            "draw": range(0, len(self.draws) // self.chains, thinning),
        } | rows
        groups = {"observed_data": xarray.Dataset({"y": ("row", observed)}, rows)}
        for group, values in zip(("log_likelihood", "posterior_predictive"), arrays, strict=True):
            groups[group] = xarray.Dataset({"y": ([*axes], values)}, axes)
        groups["posterior"] = xarray.Dataset(data.posterior.data_vars, attrs=data.posterior.attrs)
        return type(data)(**groups) if hasattr(data, "add_groups") else xarray.DataTree.from_dict(groups)

    def _variables(self, draws: Array) -> tuple[dict[str, tuple[list[str], Array]], dict[str, list[Any]]]:
        factors = [term["column"] for term in self._encoding["terms"] if term["prior"] == "pooled"]
        first, last = 1 + self._predictors, len(self.names) - len(factors)
        variables: dict[str, tuple[list[str], Array]] = {
            self.names[column]: ([], draws[..., column]) for column in (0, *range(first, last))
        }
        labels = {}
        for name, axis, names, start in (
            ("beta", "coef", self.names[1:first], 1),
            ("factor_sd", "factor", factors, last),
        ):
            if names:
                variables[name], labels[axis] = ([axis], draws[..., start : start + len(names)]), names
        return variables, labels


def lasso(
    data: Any,
    response: str | ArrayLike,
    *,
    family: Family = "gaussian",
    l1: float | None = None,
    sigma: float | None = None,
    unpenalized: str | int | Sequence[str | int] = (),
    offset: str | ArrayLike | None = None,
    weights: str | ArrayLike | None = None,
    trials: str | ArrayLike | None = None,
    event: object = None,
    standardized: bool = False,
    drop: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    categorical: str | Sequence[str] = (),
    na: float | str | Sequence[float | str] = (),
    method: Method = "auto",
    seed: int = 0,
    max_evaluations: int = _native.MAX_EVALUATIONS,
    precision: float = _native.PRECISION,
    time_limit: float | None = None,
    allow_untrusted: bool = False,
) -> Regression:
    """Fits a Bayesian lasso.

    Args:
        data: An `(n, p)` array of finite predictors; or a pandas or Polars frame, or a dictionary of
            columns. There, text becomes indicators and rows with a missing cell are left out, with a warning.
        response: The name of a frame's column, or n values. Those are matched to the rows by index if both
            have a pandas index, and otherwise by position.
        family: The distribution of the response.
        l1: The penalty on standardised predictors; inferred by default.
        sigma: The noise level of the gaussian or student family; inferred by default.
        unpenalized: Columns whose coefficients are not shrunk: names, or positions in an array.
        offset: What is added to the linear predictor, such as the log of an exposure. Like the next two, it
            is given as the response is.
        weights: How many rows each row counts as.
        trials: The trials among which a logistic response counts the events.
        event: The value of a frame's logistic response whose probability is modelled. By default it is the
            last category of a pandas Categorical or a Polars Enum, and otherwise the one that sorts last.
        standardized: Whether coefficients are per sd of each predictor, rather than per unit.
        drop: Columns to leave out.
        keep: Columns to use although they look like identifiers, dates or mistakes.
        categorical: Columns whose values are categories, even if they are numbers.
        na: Values that mark a missing cell.
        method, seed, max_evaluations, precision, time_limit, allow_untrusted: As for `sample`.

    Raises:
        UntrustedError: The draws failed a check.
        ValueError: The data or an argument is unusable.
    """
    sampler = effort(method, seed, max_evaluations, precision, time_limit)
    model = family, l1, sigma, sampler, bool(standardized)
    drop, keep, categorical = map(names_in, (drop, keep, categorical))
    marks, unpenalized = listed(na), names_in(unpenalized)
    given: dict[str, Any] = {"response": response, "offset": offset, "weights": weights, "trials": trials}
    given = {role: values for role, values in given.items() if values is not None}
    roles: dict[str, str | None] = dict.fromkeys(("response", "offset", "weights", "trials"))
    if is_frame(data):
        columns = columns_of(data, drop, keep, categorical, unpenalized)
    elif (
        any(isinstance(values, str) for values in given.values())
        or drop
        or keep
        or categorical
        or marks
        or event is not None
    ):
        raise TypeError("a named column, drop, keep, categorical, na and event need a data frame")
    else:
        x = matrix(data)
        columns = dict(zip(array_names(x.shape[1]), x.T, strict=True))
        unpenalized = [f"x[{name}]" if name.isdigit() else name for name in unpenalized]
        given = {role: floats(values) for role, values in given.items()}
        y = floats(response)
        given["response"] = y[:, 0] if y.shape[1:] == (1,) else y
        if y.shape[:1] != x.shape[:1]:
            raise ValueError(f"there are {len(x)} rows of predictors, and {y.size} responses")
    for role, values in given.items():
        roles[role] = name = values if isinstance(values, str) else f"({role})"
        if not isinstance(values, str):
            columns[name] = beside(role, values, columns)
    if roles["response"] in drop:
        raise ValueError(f"{response!r} is the response, so it cannot be dropped")
    with reworded():
        used = (name for name in columns if name not in drop or name in roles.values())
        table = [series(name, columns[name], name in categorical, marks) for name in used]
        choices = roles | {
            "keep": [name for name in keep + categorical if name not in drop],
            "unpenalized": unpenalized,
            "event": None if event is None else str(int(event) if isinstance(event, bool) else event),
            "screened": is_frame(data),
        }
        result = Regression(_native.Fit(table, choices, model), marks)
    warn(result.notes)
    return vouched(result, result.distrust, allow_untrusted)


def matrix(data: Any) -> Array:
    x = floats(data)
    if x.ndim not in (1, 2):
        raise ValueError(f"the predictors must have 2 axes, not the shape {x.shape}")
    return x[:, None] if x.ndim == 1 else x


def array_names(width: int) -> list[str]:
    return [f"x[{j}]" for j in range(width)]


def beside(role: str, values: Any, columns: dict[str, Any]) -> Any:
    """Values that come apart from their frame, in the order of its rows."""
    return in_order(f"the {role}", values, next(iter(columns.values()), None))


def unpickled(files: dict[str, bytes]) -> _native.Fit:
    return _native.Fit.of_files(files)


def reopened(done: _native.Run) -> Regression:
    return Regression(_native.Fit.of(done))


copyreg.pickle(_native.Fit, lambda fit: (unpickled, (fit.files(),)))


def names_in(names: Any) -> list[str]:
    return [str(name) for name in listed(names)]


def listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


@contextmanager
def reworded() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(in_python(str(error))) from None
