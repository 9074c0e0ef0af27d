"""The fit of some columns alone."""

from collections.abc import Sequence
from dataclasses import replace

from scalers.errors import ConfigError, suggest
from scalers.formula.fitted_step import FittedStep
from scalers.model.record import Model, StepRecord


def select(model: Model, names: Sequence[str]) -> Model:
    """`names` may be those of input columns, or of the outputs that they give."""
    order = {name: position for position, name in reversed(list(enumerate(names)))}
    known: set[str] = set()
    fits: list[tuple[int, FittedStep]] = []
    columns: dict[str, int] = {}
    for fit in model.fits:
        picked = {}
        for at, column in enumerate(fit.columns):
            aliases = {column.name, *fit.output_names(column)}
            known |= aliases
            if positions := [order[name] for name in aliases if name in order]:
                picked[at] = min(positions)
                columns[column.name] = min(picked[at], columns.get(column.name, len(names)))
        together = {at for at, column in enumerate(fit.columns) if fit.is_rowwise and not column.width}
        if together & picked.keys() and together - picked.keys():
            raise ConfigError("the columns of a row's norm must be selected all together, or not at all")
        if picked:
            fits.append((min(picked.values()), fit.only(sorted(picked, key=picked.__getitem__))))
    for name in names or [""]:
        if name not in known:
            raise ConfigError(f"{name!r} is not a fitted column", suggest(name, sorted(known)))

    ordered = [fit for _, fit in sorted(fits, key=lambda pair: pair[0])]
    numbers = list(dict.fromkeys(fit.number for fit in ordered))
    steps = []
    for number in numbers:
        kept = tuple(column.name for fit in ordered if fit.number == number for column in fit.columns)
        steps.append(StepRecord(model.steps[number].options | {"columns": list(kept), "exclude": []}, kept))
    renumbered = [replace(fit, number=numbers.index(fit.number)) for fit in ordered]
    return Model(steps, renumbered, tuple(sorted(columns, key=columns.__getitem__)), model.training)
