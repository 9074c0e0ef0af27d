"""An ONNX graph under construction. Tensors are known by their names, and equal ones are made once."""

import hashlib
from collections.abc import Hashable, Mapping
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from scalers.errors import LimitError
from scalers.ragged import Array

type Tensor = str

# The first versions that can compare text and look up doubles.
OPSETS = {"": 19, "ai.onnx.ml": 4}
IR_VERSION = 9

# A protobuf message cannot pass 2 GiB.
MOST_BYTES = 2_000_000_000


class Graph:
    """Collects nodes and constants. `inputs` and `outputs` are the names that no other tensor may have."""

    def __init__(self, inputs: list[str], outputs: list[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._any_input = inputs[0]
        taken = {*inputs, *outputs}
        self._new_names = (name for name in (f"t{number}" for number in count()) if name not in taken)
        self._made: dict[Hashable, Tensor] = {}
        self._bytes = 0

    def call(self, op: str, *args: Tensor, **attributes: int) -> Tensor:
        key = (op, args, tuple(attributes.items()))
        if key not in self._made:
            self._made[key] = self.add(op, args, attributes)
        return self._made[key]

    def add(
        self, op: str, args: tuple[Tensor, ...], attributes: Mapping[str, Any], output: Tensor | None = None
    ) -> Tensor:
        """A new node, even if there is an equal one. The attributes may hold its `name` and `domain`."""
        output = output or next(self._new_names)
        self.nodes.append(helper.make_node(op, args, [output], **attributes))
        return output

    def constant(self, values: Any, dtype: Any = None) -> Tensor:
        array = np.asarray(values, dtype)
        tensor = self._tensor(array)
        key = hashlib.sha256(tensor.SerializeToString()).digest()
        if key not in self._made:
            self._count_bytes(tensor)
            tensor.name = self._made[key] = next(self._new_names)
            self.constants.append(tensor)
        return self._made[key]

    def number(self, values: Any) -> Tensor:
        """Doubles that are safe to do arithmetic with.

        onnxruntime drops an addition of 0 and a multiplication by 1, and judges those in float32. So a
        number that only rounds to one of them is read at a position that is not known before the run.
        """
        array = np.asarray(values, np.float64)
        with np.errstate(over="ignore"):
            rounded = array.astype(np.float32)
        if array.size == 1 and rounded.item() in (0, 1) and rounded.item() != array.item():
            zero = self.call("Min", self.call("Size", self._any_input), self.integer(0))
            return self.call("Gather", self.constant(array[None]), zero)
        return self.constant(array)

    def integer(self, values: Any) -> Tensor:
        return self.constant(values, np.int64)

    def cast(self, x: Tensor, to: int) -> Tensor:
        return self.call("Cast", x, to=to)

    def as_column(self, x: Tensor) -> Tensor:
        """x with one more axis at the end, of length 1."""
        return self.call("Unsqueeze", x, self.integer([-1]))

    def position_among(self, x: Tensor, keys: Array) -> Tensor:
        """The int64 position of x among distinct keys of its own type, or -1."""
        attributes = {
            "keys_tensor": self._tensor(keys),
            "values_tensor": self._tensor(np.arange(len(keys))),
            "default_tensor": self._tensor(np.array([-1])),
        }
        for tensor in attributes.values():
            self._count_bytes(tensor)
        return self.add("LabelEncoder", (x,), {"domain": "ai.onnx.ml", **attributes})

    def _tensor(self, array: Array) -> TensorProto:
        _refuse_too_large(array.nbytes)
        return numpy_helper.from_array(array)

    def _count_bytes(self, tensor: TensorProto) -> None:
        self._bytes += tensor.ByteSize()
        _refuse_too_large(self._bytes)


def _refuse_too_large(size: int) -> None:
    if size > MOST_BYTES:
        raise LimitError(
            f"the parameters take over {MOST_BYTES:,} bytes, which is the limit of an ONNX model",
            "`select` some columns for each of several models, or fit fewer groups or quantiles",
        )
