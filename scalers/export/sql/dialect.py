"""What sets one engine's SQL apart, as templates and limits, and how it spells names and constants."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from scalers.errors import ConfigError

type Rows = Sequence[Sequence[str]]


def standard_text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def escaped(value: str, quote: str = "'") -> str:
    """Between quotes, for an engine in which a backslash escapes."""
    for character, escape in (("\\", "\\\\"), (quote, "\\" + quote), ("\n", "\\n"), ("\r", "\\r")):
        value = value.replace(character, escape)
    return quote + value + quote


def standard_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def standard_number(value: float) -> str:
    """With an exponent, since a plain 0.1 is a decimal to most engines."""
    digits = repr(value)
    return digits if "e" in digits else f"{digits.removesuffix('.0')}e0"


def standard_table(
    name: str, fields: Sequence[str], rows: Rows, before_rows: str = "VALUES", before_row: str = ""
) -> str:
    values = ",\n    ".join(f"{before_row}({', '.join(row)})" for row in rows)
    return f"{name} ({', '.join(fields)}) AS (\n  {before_rows}\n    {values}\n)"


# In a search's loop, `s` holds the count so far, the list's start, its length, and the value.
SEARCH_PROBE = "(s[1] + s[0] + step - 1)"


@dataclass(frozen=True, kw_only=True)
class Vectors:
    """Templates for arrays. `element` counts from 1, and `length` is null for a null vector."""

    element: str = "{0}[{at}]"
    length: str = "CARDINALITY({0})"
    pack: str = "ARRAY[{items}]"
    null: str = "NULL"
    most_elements: int | None = None


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """In a template, {0}, {1} and so on are arguments, and {double} and the like are these attributes.

    Attributes:
        float32: rounds a double to a float32, if the engine can.
        has_nan: "greatest" if NaN equals itself and is above every number, and "ieee" if it meets no
            comparison.
        has_lenient_casts: text that spells no date, say, casts to null where it should fail the query.
        gather: a constant array, as {numbers} or as their {digits}, at a position from 0. Without it,
            constants are joined as a table.
        search: a binary search, where the engine can loop over {steps}. It counts the numbers up to {2} in
            the list that starts at {0} and has {1}. {3} is the number at `SEARCH_PROBE`.
        functions: the templates of nodes that differ from those in `writer.py`.
        same_text, same_number: compare a row's key {0} with a fitted one {1}; text by its bytes.
        fail_if: fails the query with the message {1} if the flag {0} holds, and else is true. An engine
            that needs a constant message takes {2}, which leaves out the row's values.
        keys: for each kind of key that can be matched, the template that reads it from a column as text
            or as a number. See `keys.py`.
        values: for each kind of key that can be a result, the template that makes it from text.
        fence: ends a SELECT, and keeps the planner from pasting its expressions into each of their uses.
        star_except: the word for leaving columns out of `*`, if `*` can also replace columns.
        bad_name: a pattern that no name may match, which `bad_name_rule` puts in words.
        most_rows: of one constant table.
        most_layers: of nested SELECTs.
    """

    name: str

    double: str = "DOUBLE"
    float32: str | None = "CAST({0} AS REAL)"
    integer: str = "INTEGER"
    big_integer: str = "BIGINT"
    string: str = "VARCHAR"
    has_nan: Literal["greatest", "ieee", "no"] = "greatest"
    nan: str = "CAST('NaN' AS DOUBLE)"
    infinity: str = "CAST('Infinity' AS DOUBLE)"
    fails_on_underflow: bool = False
    has_lenient_casts: bool = False

    spell_name: Callable[[str], str] = standard_name
    spell_text: Callable[[str], str] = standard_text
    spell_number: Callable[[float], str] = standard_number
    spell_table: Callable[[str, Sequence[str], Rows], str] = standard_table

    gather: str | None = None
    search: str | None = None
    functions: Mapping[str, str] = field(default_factory=dict)
    concat: str = "({0} || {1})"
    same_text: str = "{0} = {1}"
    same_number: str = "{0} = {1}"
    fail_if: str = "(CAST(CASE WHEN {0} THEN {1} ELSE '0' END AS {double}) = 0)"
    keys: Mapping[str, str]
    values: Mapping[str, str] = field(default_factory=lambda: {"date": "CAST({0} AS DATE)"})
    vectors: Vectors | None = Vectors()
    fence: str = ""
    layers_per_fence: int = 1
    star_except: str | None = None

    ignores_case: bool = True
    bad_name: str = ""
    bad_name_rule: str = ""
    most_name_bytes: int | None = None
    most_columns: int | None = None
    most_rows: int | None = None
    most_layers: int | None = None
    most_bytes: int | None = None

    def fill(self, template: str, *arguments: str, **named: object) -> str:
        constants = {
            "zero": self.number(0),
            "one": self.number(1),
            "nan": self.nan,
            "infinity": self.infinity,
        }
        return template.format(*arguments, double=self.double, string=self.string, **constants, **named)

    def number(self, value: float) -> str:
        if math.isnan(value):
            return self.nan
        size = self.infinity if math.isinf(value) else self.spell_number(abs(float(value)))
        return f"-{size}" if value < 0 else size

    def text(self, value: str) -> str:
        if "\0" in value:
            raise ConfigError(
                f"{value!r} holds a null character, which SQL text cannot", "clean that column, and fit again"
            )
        return self.spell_text(value)

    def identifier(self, name: str) -> str:
        if not name or "\0" in name:
            rule = "is not empty, and has no null character"
        elif self.most_name_bytes and len(name.encode()) > self.most_name_bytes:
            rule = f"has at most {self.most_name_bytes} bytes"
        elif self.bad_name and re.search(self.bad_name, name):
            rule = self.bad_name_rule
        else:
            return self.spell_name(name)
        raise ConfigError(
            f"{name!r} cannot be a name in {self.name}, where a name {rule}",
            "rename the column or, if onehot made the name, its category; or use ordinal",
        )
