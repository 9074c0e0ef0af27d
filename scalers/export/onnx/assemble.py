"""A plan as a whole ONNX model: its inputs, its outputs, and the checks that fail a run."""

from collections.abc import Collection, Mapping, Sequence

import polars as pl
from onnx import ModelProto, TensorProto, ValueInfoProto, helper

from scalers import __version__, column_types
from scalers.errors import ConfigError
from scalers.export.onnx import columns
from scalers.export.onnx.backend import Backend, KeyColumn, fitted_keys
from scalers.export.onnx.columns import Form
from scalers.export.onnx.graph import IR_VERSION, OPSETS, Graph, Tensor
from scalers.export.ties import tolerant_comparisons
from scalers.formula.bind import Check
from scalers.formula.plan import Output, Plan
from scalers.formula.tree import Expr, walk

# An output cannot have the name of an input.
OUTPUT_SUFFIX = "_out"


def build_model(plan: Plan, types: Mapping[str, Collection[str]], artifact_id: str) -> ModelProto:
    """`types` has the names of each column's types, in the order that the inputs are to have."""
    if "" in plan.inputs:
        raise ConfigError(
            "an ONNX input needs a name, but a column has none", "name the column, and fit again"
        )
    inputs = [name for name in dict.fromkeys([*types, *plan.inputs]) if name in plan.inputs]
    names = _output_names(plan.outputs, inputs)
    keys = _key_columns(plan, types)
    graph = Graph(inputs, names)
    backend = Backend(graph, keys, tolerant_comparisons(plan))

    rows = _checked_rows(backend, plan, inputs[0])
    outputs = [
        _add_output(backend, output, name, rows) for output, name in zip(plan.outputs, names, strict=True)
    ]
    forms = {node.data: key.form for node, key in keys.items() if node.op == "column"}
    widths = {output.source: output.width for output in plan.outputs}
    declared = [
        _declare(name, forms.get(name) or columns.form_of(types[name]), widths.get(name)) for name in inputs
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, f"scalers_{artifact_id}", declared, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="scalers",
        producer_version=__version__,
    )
    missing = {"missing_text": columns.MISSING_TEXT, "missing_integer": str(columns.MISSING_INTEGER)}
    helper.set_model_props(model, {"artifact_id": artifact_id, **missing})
    return model


def _output_names(outputs: Sequence[Output], inputs: Sequence[str]) -> list[str]:
    suffix, taken = OUTPUT_SUFFIX, set(inputs)
    while any(output.name + suffix in taken for output in outputs):
        suffix += "_"
    return [output.name + suffix for output in outputs]


def _key_columns(plan: Plan, types: Mapping[str, Collection[str]]) -> dict[Expr, KeyColumn]:
    """A form for each node that is a key. A column shares one with the values that fill it."""
    # Each key's origin is an input, or the decoded categories of an inverse.
    origins: dict[Expr, Expr] = {}
    names: dict[Expr, str] = {}
    nodes = walk(root for output in plan.outputs for root in output.roots)
    for node in nodes:
        if node.op == "coalesce":
            origins[node] = origins[node.args[1]] = origins[node.args[0]]
        elif node.kind == "key":
            origins[node] = node
            names[node] = node.data if node.op == "column" else ""
    for output in plan.outputs:
        if output.value.kind == "key" and not names[origins[output.value]]:
            names[origins[output.value]] = output.name

    tables: dict[Expr, list[pl.Series]] = {origin: [] for origin in origins.values()}
    for node in nodes:
        for key, table in fitted_keys(node):
            if key.kind == "key":
                tables[origins[key]].append(table)
    forms = {
        origin: columns.form_of(types.get(origin.data, ()) if origin.op == "column" else (), its_tables)
        for origin, its_tables in tables.items()
    }
    return {node: KeyColumn(names[origin], forms[origin]) for node, origin in origins.items()}


def _checked_rows(backend: Backend, plan: Plan, any_input: str) -> Tensor:
    """The shape (rows,), computed in a way that fails if any row must be refused.

    ONNX has no assertion. But an index out of range is an error, whose message has the node's name.
    """
    graph = backend.graph
    rows = graph.call("Shape", any_input, end=1)
    checks = dict.fromkeys(check for output in plan.outputs for check in output.checks if check.kind is None)
    for number, check in enumerate(checks, start=1):
        met = graph.cast(backend.tensor(check.condition), TensorProto.INT64)
        count = graph.call("ReduceSum", met, keepdims=0)
        name = f"check {number}: {_complaint(check)}"
        rows = graph.call("Add", rows, graph.add("Gather", (graph.integer([0]), count), {"name": name}))
    return rows


def _complaint(check: Check) -> str:
    return check.message.replace("{column}", repr(check.columns[0])).replace("{value}", "(some value)")


def _add_output(backend: Backend, output: Output, name: str, rows: Tensor) -> ValueInfoProto:
    graph = backend.graph
    y, form = backend.tensor(output.value), backend.form(output.value)
    if output.blank is not None:
        blank = backend.tensor(output.blank)
        y = graph.call("Where", graph.as_column(blank) if output.width else blank, backend.missing(form), y)
    if output.value.kind != "key":
        form = columns.form_of([column_types.type_name(output.dtype)])
    if form == columns.FLOAT:
        y = graph.cast(y, TensorProto.FLOAT)
    shape = graph.call("Concat", rows, graph.integer([output.width]), axis=0) if output.width else rows
    graph.add("Expand", (y, shape), {}, output=name)
    return _declare(name, form, output.width)


def _declare(name: str, form: Form, width: int | None) -> ValueInfoProto:
    shape: list[str | int] = ["rows", width] if width else ["rows"]
    return helper.make_tensor_value_info(name, form.element, shape, doc_string=form.description)
