"""What every method shares: its options, the statistics that it needs, and its formula."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

from scalers import column_types, formula
from scalers.errors import ConfigError
from scalers.formula import stored
from scalers.formula.fitted_step import Formula, Missing, Settings
from scalers.formula.tree import Expr, as_number
from scalers.ragged import Array
from scalers.stats import moments
from scalers.stats.cells import Cells, Need, Through
from scalers.steps import options
from scalers.steps.step_statistics import StepStatistics

DEFAULT_MIN_ROWS = 10


class Domain(NamedTuple):
    """A formula that is defined only above a bound."""

    formula: str
    above: float

    @property
    def message(self) -> str:
        return f"column {{column}} holds {{value}}, but {self.formula} needs values above {self.above:g}"

    def complaint(self, column: str, value: float) -> str:
        return self.message.replace("{value}", f"{value:g}").replace("{column}", repr(column))


class InputTypes(NamedTuple):
    """The column types that a step picks by default or by pattern, and those that it takes if named."""

    default: frozenset[str]
    named: frozenset[str]
    vectors: bool = False


NUMBERS = InputTypes(column_types.NUMERIC, column_types.NUMERIC | {"boolean"}, vectors=True)


class _KeywordOptions(msgspec.StructMeta):
    """Makes a subclass's own options keywords, without its author having to say so, and checks calls."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **config: Any) -> Any:
        return super().__new__(cls, name, bases, namespace, **{"kw_only": True, **config})

    def __call__(cls, *positional: Any, **keywords: Any) -> Any:
        options.check_call(cls.__name__, cls.__struct_fields__, positional, keywords)
        return super().__call__(*positional, **keywords)


class _Columns(msgspec.Struct, frozen=True):
    """Holds the one option that may be given by position."""

    columns: Sequence[str] | None = None


class Step(
    _Columns,
    frozen=True,
    kw_only=True,
    tag_field="method",
    repr_omit_defaults=True,
    metaclass=_KeywordOptions,
):
    """A method and the columns that it applies to. Steps are settings only: fitting never changes one.

    Subclass it for a method of your own. Give it a `tag`, which is its name in config files, and
    write `parameters` and `forward`. `inverse` is optional. Annotated class attributes are options.
    A missing value stays missing, whatever `forward` would make of it.

    Args:
        columns: Names, or patterns with `*` and `?`. By default, the columns of the step's types that
            no other step replaces.
        exclude: Names or patterns to leave out.
        by: Columns or partition keys whose groups each get their own parameters.
        unseen: What a group that the fit did not see gets: the whole data's parameters, an error or null.
        as_of: A date, time or integer column or partition key. Each row then gets the parameters of its
            group's periods strictly before its own.
        window: With `as_of`, how many of those periods count. By default, all.
        min_rows: With `as_of`, a row that has fewer values before it gives null.
        fill: What replaces null and NaN. It does not change the statistics, as `Impute` in a chain does.
        log1p: Use log(1 + x) in the place of x.
        suffix: Keep each column, and add the result under its name plus this.
        dtype: The output's type. For scaled numbers it is by default float32 for float32 and float16
            input, and else float64.

    >>> import numpy as np, polars as pl, scalers
    >>> class Pareto(scalers.Step, tag="pareto"):
    ...     def parameters(self, stats):
    ...         return {"center": stats.mean, "scale": np.sqrt(stats.std)}
    ...     def forward(self, x, p):
    ...         return (x - p.center) / p.scale
    >>> scalers.fit(pl.DataFrame({"x": [2, 10]}), Pareto()).transform_one({"x": 12})
    {'x': 3.0}
    """

    exclude: Sequence[str] = ()
    by: Sequence[str] = ()
    unseen: Literal["global", "error", "null"] = "global"
    as_of: str | None = None
    window: int | None = None
    min_rows: int = DEFAULT_MIN_ROWS
    fill: Literal["mean", "median"] | float | None = None
    log1p: bool = False
    suffix: str = ""
    dtype: Literal["float32", "float64"] | None = None

    is_encoder: ClassVar[bool] = False  # it maps categories to numbers
    gives_codes: ClassVar[bool] = False  # those numbers are codes, which a refit can keep
    is_ungrouped: ClassVar[bool] = False  # all groups must share its parameters
    fills_absent: ClassVar[bool] = False  # a file that lacks its column still gets its output

    def __post_init__(self) -> None:
        options.normalise(self)
        self.require(self.columns != (), "columns is empty; leave it out to take every column of its types")
        self.require(len(set(self.settings.keys)) == len(self.settings.keys), "by and as_of name a key twice")
        has_window = self.window is not None or self.min_rows != DEFAULT_MIN_ROWS
        self.require(self.as_of is not None or not has_window, "window and min_rows need `as_of`")
        self.require(
            self.min_rows >= 1 and (self.window is None or self.window >= 1),
            "window and min_rows must be at least 1",
        )
        self.require(not (self.is_ungrouped and self.settings.keys), "it cannot take `by` or `as_of`")
        self.require(
            not (self.reads_keys and (self.log1p or self.fill is not None)),
            "it cannot take `fill` or `log1p`; put an impute step before it in a chain",
        )
        if isinstance(self.fill, float):
            lowest = self.domain.above if self.domain else -math.inf
            self.require(lowest < self.fill < math.inf, f"fill must be a finite number above {lowest:g}")
        self.validate()

    # What a method defines.

    @property
    def needs_quantiles(self) -> bool:
        """Whether `parameters` calls `stats.quantile`."""
        return False

    def validate(self) -> None:
        """Refuse options that contradict each other, with `self.require`."""

    def parameters(self, stats: StepStatistics) -> Mapping[str, Any]:
        """Each parameter by name, as an array with a number for each cell of `stats`.

        A `scale` of 0 means no spread. It is reported, and the whole data's scale or 1 takes its place.
        """
        return {}

    def forward(self, x: Expr, p: Any) -> Any:
        """The result for a value x, where `p.name` is the parameter of x's column and group."""
        raise ConfigError(f"the step {type(self).__name__} has no formula", "define forward(self, x, p)")

    def inverse(self, y: Expr, p: Any) -> Any:
        """The value whose result is y."""
        return f"{self.method} has no inverse"

    # What the fit asks of a step. The built-in methods that are not plain scalers refine these.

    def require(self, condition: bool, complaint: str, hint: str | None = None) -> None:
        if not condition:
            raise ConfigError(f"{self.method}: {complaint}", hint)

    def validate_within(self, step: Step) -> None:
        """Refuse options of the step that applies it, which is a chain or itself."""

    @property
    def method(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def is_built_in(self) -> bool:
        return is_built_in(type(self))

    @property
    def links(self) -> Sequence[Step]:
        """The methods that it applies, in order."""
        return [self]

    @property
    def settings(self) -> Settings:
        return Settings(by=tuple(self.by), unseen=self.unseen, suffix=self.suffix, as_of=self.as_of)

    @property
    def target_column(self) -> str | None:
        return None

    @property
    def input_types(self) -> InputTypes:
        return NUMBERS

    @property
    def reads_keys(self) -> bool:
        """Whether its formula takes a column in its own type, and not as numbers."""
        return self.is_encoder

    @property
    def encodes_input(self) -> bool:
        """Whether the input's values are categories, even if they are numbers."""
        return self.is_encoder

    @property
    def missing(self) -> Missing:
        return "kept" if self.fill is None else "filled"

    @property
    def is_linear(self) -> bool:
        """True promises that the formula is a × x + b, where that cannot be read off it."""
        return False

    @property
    def through(self) -> Through:
        """The NumPy functions that values go through before they are measured."""
        return ("log1p",) if self.log1p else ()

    @property
    def domain(self) -> Domain | None:
        return Domain("log1p", -1) if self.log1p else None

    @property
    def needs_values(self) -> bool:
        """Whether a column or group that has no values cannot be fitted."""
        return True

    @property
    def borrows_from_whole(self) -> bool:
        """Whether a group's parameters depend on the moments of all groups together."""
        return False

    @property
    def needs(self) -> frozenset[Need]:
        """The statistics of its input that it is fitted on."""
        needs = {Need("moments"), Need("summary" if self.needs_quantiles else "moments", self.through)}
        return frozenset(needs | {Need("summary")} if self.fill == "median" else needs)

    def count_values(self, cells: Cells) -> Array:
        """How many of each cell's rows it is fitted on."""
        return (
            cells.counts.present() if self.reads_keys and cells.counts else cells.moments[()][moments.COUNT]
        )

    def output_type(self, types: Collection[str]) -> str:
        """The name of the result's type, for a column that has these types in the data."""
        return self.dtype or column_types.float_type(types)

    def formula(self) -> Formula:
        """All that is done to a value, as data."""
        p = stored.Parameters()
        x = stored.INPUT if self.reads_keys else as_number(stored.INPUT)
        inverse = self.inverse(x, p)
        if isinstance(inverse, Expr) and self.log1p:
            inverse = formula.expm1(inverse)
        if self.fill is not None:
            x = formula.where(formula.is_missing(x), p.fill, x)
        if self.domain:
            x = stored.refused(x, x <= self.domain.above, x, self.domain.message)
        forward = self.forward(formula.log1p(x) if self.log1p else x, p)
        self.require(isinstance(forward, Expr | int | float), "forward must return a formula of x")
        return Formula(
            method=self.method,
            forward=stored.to_nodes(forward if self.reads_keys else as_number(forward)),
            inverse=stored.to_nodes(inverse) if isinstance(inverse, Expr) else None,
            no_inverse=inverse if isinstance(inverse, str) else "",
            missing=self.missing,
            ungrouped=self.is_ungrouped,
            fills_absent=self.fills_absent,
        )


def is_built_in(cls: type[Step]) -> bool:
    return cls.__module__.startswith("scalers.steps.")


def require_percentages(step: Step, quantile_range: tuple[float, float]) -> None:
    low, high = quantile_range
    step.require(0 <= low < high <= 100, "quantile_range must be two percentages, the lower first")
    step.require(
        high > 1, f"quantile_range takes percentages, such as [{low * 100:g}, {high * 100:g}], not fractions"
    )
