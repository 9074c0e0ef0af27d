"""How the files of one schema get their new columns: what is computed together, and by which route."""

import threading
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched

import polars as pl

from scalers.formula.evaluate import Evaluator
from scalers.formula.plan import Output, Plan
from scalers.formula.sharing import SharedWork
from scalers.formula.tree import walk
from scalers.parquet.changes import Change, Declaration
from scalers.parquet.plain import NumberLayout
from scalers.parquet.schema import Column, Schema

# A one-hot column's results are computed and written this many at a time, to bound their memory.
_OUTPUTS_AT_ONCE = 64
_KINDS_REMEMBERED = 8
_CHEAP_NODES = {"column", "constant", "number", "add", "subtract", "multiply", "divide", "minimum", "maximum"}


class Recipe:
    """Outputs that read the same stored columns, and so are computed together.

    `source` is the stored column that the first is made from, if the file has it. With `by_value` that
    is the only stored column that they read, so the dictionary route is open to them. New chunks take
    after those of `leaf`.
    """

    def __init__(self, outputs: Sequence[Output], schema: Schema, by_value: bool) -> None:
        self.outputs, self.by_value = outputs, by_value
        self.source: Column | None = schema.columns.get(outputs[0].source)
        self.leaf = self.source.leaves[0] if self.source else 0
        self.names = [output.name for output in outputs]
        self.inputs = list(dict.fromkeys(name for output in outputs for name in output.inputs))
        self.checks = list(dict.fromkeys(check for output in outputs for check in output.checks))
        self.keeps_nulls = all(output.keeps_nulls for output in outputs)
        roots = [root for output in outputs for root in output.roots]
        nodes = walk(roots)
        self.is_cheap = all(node.op in _CHEAP_NODES for node in nodes)
        self.layout: NumberLayout | None = None
        if by_value and self.source:
            uses = [arg for node in nodes if node.op != "number" for arg in node.args]
            if not any(use.op == "column" and use.data == self.source.name for use in (*uses, *roots)):
                self.layout = NumberLayout.of(self.source)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.outputs)


class Recipes:
    """All the recipes for files with one schema, whose folders give the same keys.

    Attributes:
        by_output: Each output's recipe, by the output's name.
        edit: What happens to the file's columns.
        keys_read: The folders' keys that some output depends on.
        verified: The keys that are both stored and in a folder's name, and must agree with it.
        per_file: What the recipes by value share, which depends on folders alone.
        per_group: What the other recipes share, which is computed for each band of row groups.
    """

    def __init__(
        self, plan: Plan, schema: Schema, folder_keys: Collection[str], declared: Mapping[str, Declaration]
    ) -> None:
        self.schema, self.folder_keys = schema, folder_keys
        self.keys_read, stored = plan.inputs.keys() & folder_keys, schema.columns
        outputs = [
            each
            for each in plan.outputs
            if each.source in stored or each.source in folder_keys or each.fills_absent
        ]
        # What an inverse replaces holds transformed values, which no folder spells.
        transformed = {name for output in outputs for name in output.replaces} if plan.inverse else set()
        self.verified = {
            name
            for name in folder_keys
            if name in stored and name not in transformed and plan.inputs.get(name) == "key"
        }
        self.edit = tuple(_change(output, stored.get(output.source), declared) for output in outputs)

        by_value: dict[str, list[Output]] = {}
        by_row: dict[object, list[Output]] = {}
        for output in outputs:
            read = frozenset(name for name in output.inputs if name in stored)
            if output.width:  # alone, so that a long chunk of vectors can be streamed
                by_row[output.name] = [output]
            elif read == {output.source} and output.source not in self.verified:
                by_value.setdefault(output.source, []).append(output)
            else:
                by_row.setdefault(read, []).append(output)
        self.per_file, self.per_group = SharedWork([*by_value.values()]), SharedWork([*by_row.values()])
        recipes = [
            Recipe(some, schema, by_value=True)
            for each in self.per_file.remainders
            for some in _few_at_a_time(each)
        ]
        recipes += [Recipe(each, schema, by_value=False) for each in self.per_group.remainders]
        self.by_output = {output.name: recipe for recipe in recipes for output in recipe.outputs}
        self.is_cheap = all(recipe.is_cheap for recipe in recipes)


class RecipeCache:
    """The recipes of the last few kinds of file, which the tasks of a job share within a process."""

    def __init__(self, plan: Plan, declared: Mapping[str, Declaration]) -> None:
        self._plan, self._declared = plan, declared
        self._recent: deque[Recipes] = deque(maxlen=_KINDS_REMEMBERED)
        self._lock = threading.Lock()

    def for_file(self, schema: Schema, folder_keys: Collection[str]) -> Recipes:
        with self._lock:
            for recipes in self._recent:
                if recipes.schema.matches(schema) and recipes.folder_keys == folder_keys:
                    return recipes
            self._recent.appendleft(Recipes(self._plan, schema, folder_keys, self._declared))
            return self._recent[0]


def _few_at_a_time(outputs: Sequence[Output]) -> list[Sequence[Output]]:
    """The first few make every check, so that no row is reported twice."""
    if len(outputs) <= _OUTPUTS_AT_ONCE:
        return [outputs]
    checks = tuple(dict.fromkeys(check for output in outputs for check in output.checks))
    outputs = [replace(outputs[0], checks=checks), *(replace(each, checks=()) for each in outputs[1:])]
    return list(batched(outputs, _OUTPUTS_AT_ONCE, strict=False))


def _change(output: Output, source: Column | None, declared: Mapping[str, Declaration]) -> Change:
    """A new column is required only if its source is, and nothing else can make it null."""
    has_values = source is not None and source.type != "null"
    dtype = (
        None if output.keeps_type and has_values else pl.List(output.dtype) if output.width else output.dtype
    )
    may_add_nulls = output.blank is not None or (output.value.kind == "key" and not output.keeps_type)
    optional = source is None or source.optional or not has_values or may_add_nulls
    like = declared.get(output.source) if output.keeps_type and not has_values else None
    return Change(output.name, dtype, optional, source=output.source, replaces=output.replaces, like=like)
