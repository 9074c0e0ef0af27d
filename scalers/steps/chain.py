"""Several methods, one after another, fitted in the same single pass."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from scalers.formula.fitted_step import OWN_TYPE, Settings
from scalers.stats.cells import Need
from scalers.steps import propagate
from scalers.steps.onehot import OneHot
from scalers.steps.registry import make_step
from scalers.steps.step import Domain, InputTypes, Step

_OPTIONS_OF_THE_CHAIN = (
    "columns",
    "exclude",
    "by",
    "unseen",
    "as_of",
    "window",
    "min_rows",
    "suffix",
    "dtype",
)
_EXAMPLE = (
    "write Chain(['a'], steps=[Impute(), Standard()]), "
    'or in a config file steps = [{ method = "impute" }, { method = "standard" }]'
)


class Chain(Step, frozen=True, kw_only=True, tag="chain"):
    """Its steps, one after another, each fitted as if on the output of the one before.

    The data is still read once. The result is exact after fills, linear steps and encoders, or up to
    20,000 distinct values; otherwise parameters are within about 1e-4 of a standard deviation.
    `columns`, `by`, `as_of`, `suffix` and `dtype` belong to the chain, not to its steps. A missing value
    meets each step in turn, until one fills it.

    Args:
        steps: The steps. `OneHot`, and `UnitLength` of rows, can only come last.

    >>> import polars as pl, scalers
    >>> frame = pl.DataFrame({"x": [None, 4, 4, None]})
    >>> chain = scalers.Chain(steps=[scalers.Impute(strategy="constant", value=0), scalers.Standard()])
    >>> scalers.fit(frame, chain).transform(frame)["x"].to_list()
    [-1.0, 1.0, 1.0, -1.0]
    """

    steps: Sequence[Any] = ()

    def __post_init__(self) -> None:
        self.require(
            isinstance(self.steps, list | tuple) and bool(self.steps), "give its `steps`, as a list", _EXAMPLE
        )
        steps = [make_step(step) if isinstance(step, Mapping) else step for step in self.steps]
        self.require(
            all(isinstance(step, Step) for step in steps),
            f"steps must be a list of steps, not {steps!r}",
            _EXAMPLE,
        )
        msgspec.structs.force_setattr(self, "steps", steps)
        super().__post_init__()

    def validate(self) -> None:
        for link in self.links:
            self.require(not isinstance(link, Chain), "a chain cannot hold a chain; list its steps instead")
            defaults = {field.name: field.default for field in msgspec.structs.fields(link)}
            for name in _OPTIONS_OF_THE_CHAIN:
                is_allowed = getattr(link, name) in (defaults[name], getattr(self, name))
                self.require(is_allowed, f"`{name}` belongs to the chain, not to its step {link.method}")
            self.require(
                self.as_of is None or not link.is_ungrouped, f"{link.method} cannot be used with `as_of`"
            )
            link.validate_within(self)
        is_grouped = not all(link.is_ungrouped for link in self.links)
        self.require(is_grouped or not self.by, "none of its steps can take `by`")
        for link in self.links[:-1]:
            is_last_only = isinstance(link, OneHot) or link.formula().is_rowwise
            self.require(
                not is_last_only, f"{link.method} must come last, since it reads or makes several columns"
            )
        for link in self.links[1:]:
            self.require(
                self.as_of is None or not link.borrows_from_whole,
                "with `as_of`, only the first step can have `shrink`",
            )
        self.require(
            sum(link.target_column is not None for link in self.links) < 2, "it can hold only one target step"
        )
        self.require(
            not self.links[-1].formula().is_rowwise
            or not any(link.reads_keys and link.needs_values for link in self.links),
            "unit scaling of rows cannot follow an encoder",
        )

    @property
    def links(self) -> Sequence[Step]:
        """The chain's own `fill` and `log1p` come before its first step."""
        first = self.steps[0]
        if self.fill is not None or self.log1p:
            fill = first.fill if self.fill is None else self.fill
            self.require(
                not (self.log1p and first.log1p), "`log1p` is set on both the chain and its first step"
            )
            first = type(first)(
                **msgspec.structs.asdict(first) | {"fill": fill, "log1p": self.log1p or first.log1p}
            )
        return [first, *self.steps[1:]]

    @property
    def settings(self) -> Settings:
        folded = next((link.settings for link in self.links if link.settings.fold_by is not None), Settings())
        suffix = self.suffix or next((link.suffix for link in self.links if link.suffix), "")
        return msgspec.structs.replace(
            super().settings, suffix=suffix, fold_by=folded.fold_by, folds=folded.folds
        )

    @property
    def target_column(self) -> str | None:
        return next((link.target_column for link in self.links if link.target_column is not None), None)

    @property
    def input_types(self) -> InputTypes:
        each = [link.input_types for link in self._links_on_input]
        default = frozenset.intersection(*(types.default for types in each)) or each[0].default
        named = frozenset.intersection(*(types.named for types in each))
        return InputTypes(default & named, named, all(link.input_types.vectors for link in self.links))

    @property
    def encodes_input(self) -> bool:
        links = self._links_on_input
        return links[-1].is_encoder and all(link.reads_keys for link in links)

    @property
    def domain(self) -> Domain | None:
        return self._links_on_input[-1].domain

    @property
    def needs_values(self) -> bool:
        first = next((link for link in self.links if link.needs_values or link.missing == "filled"), None)
        return first is not None and first.needs_values

    @property
    def borrows_from_whole(self) -> bool:
        return self.links[0].borrows_from_whole

    @property
    def needs(self) -> frozenset[Need]:
        return propagate.needs_of(self.links)[0]

    def output_type(self, types: Collection[str]) -> str:
        found = OWN_TYPE
        for link in self.links:
            own = link.output_type(types if found == OWN_TYPE else [found])
            found = found if own == OWN_TYPE else own
        return self.dtype or found

    @property
    def _links_on_input(self) -> Sequence[Step]:
        """The links that see the input's own values: those that only fill gaps, and the next."""
        links = self.links
        count = next(
            (at for at, link in enumerate(links) if propagate.shape_of(link) != "identity"), len(links)
        )
        return links[: count + 1]
