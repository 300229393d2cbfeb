"""ONNX, from standard operators of opset 17. Every tensor is [row, position], so a model runs on batches."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knotwork import __version__
from knotwork.export.blueprint import Blueprint, describe, extra
from knotwork.export.single import in_precision, singles
from knotwork.export.symbolic.formulas import trace
from knotwork.export.symbolic.vector import Operand, Vector
from knotwork.values import Array

OPSET, IR_VERSION = 17, 8
OPERATORS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "minimum": "Min",
    "maximum": "Max",
    "power": "Pow",
    "negative": "Neg",
}
"""The other functions keep their names."""


def onnx_bytes(blueprint: Blueprint, precision: str) -> bytes:
    """A static model maps `x` to `y`; a dynamic one maps `state` and `u` to `next_state` and `y`."""
    shifted, offsets = in_precision(blueprint, precision)
    onnx, count = extra("onnx"), blueprint.n_states
    net = _Net(onnx, onnx.TensorProto.DOUBLE if precision == "double" else onnx.TensorProto.FLOAT)
    sources = {"state": count, "u" if blueprint.dynamic else "x": len(blueprint.inputs)}
    first, *rest = (_Tensor(net, name, width) for name, width in sources.items() if width)
    inputs = first.join(*rest)
    # Zero, unless something read is not finite. Comparisons alone would turn NaN into an ordinary number.
    read = inputs.take(
        [*range(count), *(count + at for at in blueprint.inputs_behind(range(len(shifted.graph.outputs))))]
    )
    zero = (read - read).total() if read.width else first.take([0]) < -np.inf
    results = trace(shifted.graph, inputs, zero) + zero
    targets = {"next_state": range(count), "y": range(count, results.width)}
    for name, positions in targets.items():
        if positions:
            net.nodes.append(onnx.helper.make_node("Identity", [net.name_of(results.take(positions))], [name]))

    def declared(widths: dict[str, int]) -> list[Any]:
        shapes = ((name, ["rows", width]) for name, width in widths.items() if width)
        return [onnx.helper.make_tensor_value_info(name, net.element, shape) for name, shape in shapes]

    outputs = declared({name: len(positions) for name, positions in targets.items()})
    model = onnx.helper.make_model(
        onnx.helper.make_graph(net.nodes, blueprint.name, declared(sources), outputs, net.constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="Knotwork",
        producer_version=__version__,
        doc_string="\n".join(map(describe, blueprint.inputs + blueprint.outputs)),
    )
    facts: dict[str, object] = {
        "inputs": [column.name for column in blueprint.inputs],
        "outputs": [column.name for column in blueprint.outputs],
        "categories": {column.name: column.levels for column in blueprint.inputs if column.levels},
    }
    if blueprint.dynamic:
        facts |= {"dt": blueprint.dt, "initial_state": shifted.state.tolist(), "state_offsets": offsets.tolist()}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    return model.SerializeToString()


def _passes_for_idle(operand: Operand) -> bool:
    """ONNX Runtime drops a sum with a lone constant that is 0 as a float, and a product with one that is 1 as a float.

    It leaves a row of such constants alone.
    """
    if isinstance(operand, Vector) or np.size(operand) != 1:
        return False
    value = np.asarray(operand).item()
    return 0 < abs(value) < 1e-44 or 0 < abs(value - 1) < 1e-7


@dataclass
class _Net:
    onnx: Any
    element: int
    nodes: list[Any] = field(default_factory=list)
    constants: list[Any] = field(default_factory=list)

    def name_of(self, operand: Operand) -> str:
        if isinstance(operand, _Tensor):
            return operand.name
        values = np.atleast_2d(np.asarray(operand, float))
        is_single = self.element == self.onnx.TensorProto.FLOAT
        return self.store(
            values if not is_single else singles(values) if np.isfinite(values).all() else values.astype("f")
        )

    def store(self, values: Array) -> str:
        self.constants.append(self.onnx.numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, operator: str, width: int, *inputs: "Operand | str", **attributes: object) -> "_Tensor":
        names = [each if isinstance(each, str) else self.name_of(each) for each in inputs]
        self.nodes.append(self.onnx.helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return _Tensor(self, self.nodes[-1].output[0], width)


class _Tensor(Vector):
    def __init__(self, net: _Net, name: str, width: int) -> None:
        self.net, self.name, self.width = net, name, width

    def apply(self, function: str, *operands: Operand) -> Vector:
        net, width = self.net, max(each.width if isinstance(each, Vector) else np.size(each) for each in operands)
        if function == "less":
            return net.node("Cast", width, net.node("Less", width, *operands), to=net.element)
        if any(map(_passes_for_idle, operands)):
            wide = [each.join(each) if isinstance(each, Vector) else np.resize(each, 2 * width) for each in operands]
            return self.apply(function, *wide).take(range(width))
        # ONNX Runtime has tan and arctan only for floats. One Newton step takes a float's arctan to a double's.
        if function == "tan":
            return self.apply("sin", *operands) / self.apply("cos", *operands)
        if function == "arctan":
            single = net.node("Cast", width, *operands, to=net.onnx.TensorProto.FLOAT)
            angle = net.node("Cast", width, net.node("Atan", width, single), to=net.element)
            sine, cosine, x = self.apply("sin", angle), self.apply("cos", angle), operands[0]
            return angle + (cosine * x - sine) / (cosine + sine * x)
        return net.node(OPERATORS.get(function, function.capitalize()), width, *operands)

    def take(self, positions: Sequence[int] | Array) -> Vector:
        return self.net.node("Gather", len(positions), self, self.net.store(np.array(positions, np.int64)), axis=1)

    def join(self, *others: Vector) -> Vector:
        return self.net.node("Concat", sum(part.width for part in (self, *others)), self, *others, axis=1)

    def __matmul__(self, matrix: Array) -> Vector:
        return self.net.node("MatMul", matrix.shape[1], self, matrix)

    def mix(self, rows: Vector) -> Vector:
        width = rows.width // self.width
        product = self.net.node(
            "MatMul", width, self._shaped(self, 1, self.width), self._shaped(rows, self.width, width)
        )
        return self._shaped(product, width)

    def smallest(self) -> Vector:
        return self.net.node("ReduceMin", 1, self, axes=[1])

    def _shaped(self, vector: Vector, *shape: int) -> Vector:
        return self.net.node("Reshape", vector.width, vector, self.net.store(np.array([-1, *shape], np.int64)))
