"""Eight numbers side by side, as one value of a kernel.

The compiler vectorises only long loops, and the simulator's are short. These operations name the vectors outright. LLVM
splits them on processors whose registers are narrower. A place counts numbers from the start of a contiguous array.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic
"""Numba supplies the first argument of each, which a type checker cannot know."""

LANES = 8
_LAYOUT = ir.VectorType(ir.DoubleType(), LANES)


class Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _LAYOUT)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(start, [arguments[1]]), _LAYOUT.as_pointer())


@intrinsic
def zeros(_: Any) -> Any:
    return Vector()(), lambda *_: _LAYOUT([0.0] * LANES)


@intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return Vector()(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, place: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.int64, Vector()), emit


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """`total + factor * vector`."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        first = builder.insert_element(_LAYOUT(ir.Undefined), arguments[1], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)([0] * LANES))
        return builder.fadd(arguments[0], builder.fmul(factors, arguments[2], flags=["contract"]), flags=["contract"])

    return Vector()(Vector(), types.float64, Vector()), emit


@intrinsic
def any_nonzero(_: Any, vector: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", arguments[0], _LAYOUT([0.0] * LANES)), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(Vector()), emit
