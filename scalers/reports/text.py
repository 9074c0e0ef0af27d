"""Numbers, keys and tables as text. A user's text can steer neither a terminal nor a page."""

from collections.abc import Sequence
from html import escape

import polars as pl

from scalers.errors import printable
from scalers.keys import convert

_LONGEST_LABEL = 40


def number(value: float) -> str:
    """A number as people like to read it."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0:.4g}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def key_names(keys: pl.DataFrame, columns: Sequence[str] = ()) -> list[str]:
    """Each row of keys as text, with the names of its columns if they are given."""
    prefixes = [f"{name}=" for name in columns] or [""] * keys.width
    spelt = [convert(column, pl.String()) if column.dtype == pl.Binary else column for column in keys]
    return [
        "/".join(
            f"{prefix}{'null' if key is None else key}" for prefix, key in zip(prefixes, row, strict=True)
        )
        for row in zip(*spelt, strict=True)
    ]


def label(name: str) -> str:
    """A key cut short, and in quotes if it is empty or has space at an end."""
    shown = printable(name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…")
    return shown if name and name == name.strip() else f'"{shown}"'


def plain_table(frame: pl.DataFrame) -> str:
    """At its full width, since a cut-off number would mislead."""
    import rich.box
    import rich.console
    import rich.table
    import rich.text

    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = _not_empty(frame)
    for column in columns:
        side = "right" if column.dtype.is_numeric() else "left"
        drawn.add_column(rich.text.Text(printable(column.name)), justify=side, no_wrap=True)  # type: ignore[arg-type]
    for row in zip(*columns, strict=True):
        drawn.add_row(*(rich.text.Text(cell(value)) for value in row))
    console = rich.console.Console(width=10_000, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        console.print(drawn)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def html_table(frame: pl.DataFrame, lines: Sequence[str]) -> str:
    """For a notebook: a table, and some lines under it."""
    columns = _not_empty(frame)
    styles = ["" if column.dtype.is_numeric() else ' style="text-align:left"' for column in columns]

    def row(tag: str, values: Sequence[object]) -> str:
        cells = (
            f"<{tag}{style}>{escape(cell(value))}</{tag}>"
            for style, value in zip(styles, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", [column.name for column in columns])
    body = "".join(row("td", values) for values in zip(*columns, strict=True))
    notes = "".join(f"<div>{escape(printable(line))}</div>" for line in lines)
    # The classes keep a notebook from reading text between dollar signs as a formula.
    table = f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'


def _not_empty(frame: pl.DataFrame) -> list[pl.Series]:
    return [column for column in frame if column.null_count() < len(column)]


def cell(value: object) -> str:
    if value is None:
        return ""
    return number(value) if isinstance(value, float | int) else printable(str(value))
