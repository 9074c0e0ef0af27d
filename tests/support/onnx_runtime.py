"""Running an exported model as docs/reference/onnx.md tells a service to."""

import importlib
import sys
import uuid

import numpy as np
import onnx
import polars as pl
import pytest

MISSING_TEXT = "\uffff"
MISSING_INTEGER = -(2**63)


def as_tensor(column, declared):
    """A column as the array that an input takes, or that an output should give."""
    tensor_type = declared.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type)
    if tensor_type.elem_type == onnx.TensorProto.STRING:
        return np.array([_as_text(value) for value in column], object)
    if len(tensor_type.shape.dim) == 2:
        width = tensor_type.shape.dim[1].dim_value
        rows = [[None] * width if row is None else row for row in column.to_list()]
        return np.array(rows, dtype).reshape(-1, width)
    if dtype != np.int64:
        return np.array(column.to_list(), np.float64).astype(dtype)
    if column.dtype == pl.Time:
        column = column.to_physical() // 1000
    elif isinstance(column.dtype, pl.Datetime | pl.Duration):
        column = column.dt.cast_time_unit("us")
    return column.to_physical().cast(pl.Int64).fill_null(MISSING_INTEGER).to_numpy()


def _as_text(value):
    if isinstance(value, bytes):
        return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.decode()
    return MISSING_TEXT if value is None else value


def import_runtime():
    """onnxruntime, without which a test fails. It has no build for Python 3.15 yet, so there one skips."""
    load = pytest.importorskip if sys.version_info >= (3, 15) else importlib.import_module
    return load("onnxruntime")


def session_of(model):
    onnx.checker.check_model(model, full_check=True)
    onnxruntime = import_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run(model, frame):
    """The outputs, in order."""
    inputs = {each.name: as_tensor(frame[each.name], each) for each in model.graph.input}
    return session_of(model).run(None, inputs)


def assert_outputs(model, outputs, expected, tolerance=1e-9):
    """The outputs are the expected frame's columns of their names."""
    for declared, actual in zip(model.graph.output, outputs, strict=True):
        wanted = as_tensor(expected[declared.name.removesuffix("_out")], declared)
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), declared.name
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, tolerance, tolerance, err_msg=declared.name)
        else:
            assert actual.tolist() == wanted.tolist(), declared.name
