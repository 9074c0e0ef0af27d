"""What every method shares: its options, the statistics that it is given, and its formula."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias, get_args, get_origin

import msgspec
import numpy as np

from scalers.errors import ConfigError, suggest
from scalers.methods.knots import Knots
from scalers.methods.operations import Fill, Log1p, Operation
from scalers.stats.ragged import Array
from scalers.stats.summary import Summary
from scalers.stats.table import View

Parameters: TypeAlias = Mapping[str, Array | Knots]


@dataclass(frozen=True)
class Sample:
    """The statistics of some cells, where a cell is one column in one group. None is empty."""

    rows: Array
    count: Array
    min: Array
    max: Array
    mean: Array
    std: Array
    whole_count: Array
    whole_mean: Array
    whole_std: Array
    summary: Summary


class Need(NamedTuple):
    """Statistics that a step asks of the pass over the data."""

    view: View
    summary: bool


class Domain(NamedTuple):
    """A formula that is defined only above a bound."""

    formula: str
    above: float

    def complaint(self, column: str, value: float) -> str:
        return f"column {column!r} holds {value:g}, but {self.formula} needs values above {self.above:g}"


class _Columns(msgspec.Struct, frozen=True):
    """Holds the one option that may be given by position."""

    columns: Sequence[str] | None = None


class Step(
    _Columns,
    frozen=True,
    kw_only=True,
    tag_field="method",
    forbid_unknown_fields=True,
    omit_defaults=True,
    repr_omit_defaults=True,
):
    """A method and the columns that it scales. Steps are settings only: fitting never changes one.

    Args:
        columns: names, or patterns with `*` and `?`. By default, every numeric column.
        exclude: names or patterns to leave out.
        by: columns or partition keys whose groups each get their own parameters.
        unseen: what a group that the fit did not see gets: the whole-data parameters, an error
            or null.
        fill: what replaces null and NaN, which otherwise pass through.
        log1p: scale log(1 + x) in place of x.
        suffix: keep each column, and add the scaled one under its name plus this.
        dtype: the output type. By default float32 for float32 and float16, else float64.
    """

    exclude: Sequence[str] = ()
    by: Sequence[str] = ()
    unseen: Literal["global", "error", "null"] = "global"
    fill: Literal["mean", "median"] | float | None = None
    log1p: bool = False
    suffix: str = ""
    dtype: Literal["float32", "float64"] | None = None

    def __post_init__(self) -> None:
        for option in _options(type(self)):
            value = _checked(option, getattr(self, option.name))
            # `omit_defaults` knows a default by identity, and the artifact's id rests on it.
            msgspec.structs.force_setattr(
                self, option.name, option.default if value == option.default else value
            )
        self.require(self.columns != (), "columns is empty; leave it out to scale every numeric column")
        self.require(len(set(self.by)) == len(self.by), "by names a key twice")
        if isinstance(self.fill, float):
            lowest = self.domain.above if self.domain else -math.inf
            self.require(lowest < self.fill < math.inf, f"fill must be a finite number above {lowest:g}")
        self.validate()

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise ConfigError(f"{self.method}: {complaint}")

    def require_percentages(self, quantile_range: tuple[float, float]) -> None:
        low, high = quantile_range
        self.require(0 <= low < high <= 100, "quantile_range must be two percentages, the lower first")

    @property
    def method(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def view(self) -> View:
        """How the columns are measured for `parameters`."""
        return View(tuple(self.by), ("log1p",) if self.log1p else ())

    @property
    def domain(self) -> Domain | None:
        return Domain("log1p", -1) if self.log1p else None

    @property
    def needs_summary(self) -> bool:
        return False

    @property
    def is_rowwise(self) -> bool:
        """Whether a result depends on the other columns of its row."""
        return False

    def validate(self) -> None:
        """Refuse options that contradict each other."""

    def parameters(self, sample: Sample) -> Parameters:
        """Each cell's parameters. A `scale` of 0 means no spread: it is reported, and 1 is used."""
        raise NotImplementedError

    def operations(self) -> list[Operation]:
        """The method's own formula."""
        raise NotImplementedError

    def formula(self) -> list[Operation]:
        """All that is done to a value, in order."""
        filled: list[Operation] = [] if self.fill is None else [Fill()]
        logged: list[Operation] = [Log1p()] if self.log1p else []
        return [*filled, *logged, *self.operations()]

    def needs(self, distributions: bool = False) -> list[Need]:
        """The statistics to gather, one entry for each view."""
        # The column as it stands is always measured, for `show` and `check`.
        wanted = [Need(self.view, self.needs_summary), Need(View(), self.needs_summary or distributions)]
        if isinstance(self.fill, str):
            wanted.append(Need(View(self.view.by), self.fill == "median"))
        wanted += [Need(need.view.whole, need.summary) for need in wanted]
        views = dict.fromkeys(need.view for need in wanted)
        return [Need(view, Need(view, True) in wanted) for view in views]


def spread_between(low: Array, high: Array, spread: Array | None = None) -> Array:
    """A spread (by default high - low), or 0 where the two are at most 4 ulp apart."""
    none = high - low <= 4 * np.spacing(np.maximum(np.abs(low), np.abs(high)))
    return np.where(none, 0, high - low if spread is None else spread)


@cache
def _options(cls: type[Step]) -> tuple[msgspec.structs.FieldInfo, ...]:
    return msgspec.structs.fields(cls)


def _checked(option: msgspec.structs.FieldInfo, value: Any) -> Any:
    """An option's value in its declared type, whether it came from Python or from a file."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if option.name in ("columns", "exclude", "by") and isinstance(value, Iterable):
        value = [value] if isinstance(value, str) else list(value)
    try:
        converted = msgspec.convert(value, option.type)
    except msgspec.ValidationError as error:
        kinds = (option.type, *get_args(option.type))
        choices = [name for kind in kinds if get_origin(kind) is Literal for name in get_args(kind)]
        hint = suggest(str(value), choices) if choices else str(error)
        raise ConfigError(f"{option.name} cannot be {value!r}", hint) from None
    return tuple(converted) if isinstance(converted, list) else converted
