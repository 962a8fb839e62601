"""Vectors of a fixed number of lanes, for Numba. LLVM splits them to fit whatever registers the CPU has.

Arithmetic and comparisons work lane by lane, and a number on the right stands for a vector full of it.
Nothing here is fused or reordered, except by `multiply_add`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

I32 = ir.IntType(32)
I64 = ir.IntType(64)


class Vector(types.Type):
    """Numba's type for `count` values in one register."""

    def __init__(self, element: Any, count: int) -> None:
        self.element = element
        self.count = count
        super().__init__(f"vector({element} x {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.count))


def instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)` callable in kernels. `result` gives its type from the arguments' types."""

    def register(emit: Callable[..., Any]) -> Any:
        def stub(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} exists only in compiled code")

        _define(stub, result, emit)
        return stub

    return register


def _define(function: Any, result: Callable[..., Any], emit: Callable[..., Any], *pattern: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = signature.args[0]
        values = list(values)
        for place, kind in enumerate(signature.args):
            if isinstance(first, Vector) and isinstance(kind, types.Number):
                values[place] = _repeat(builder, context.cast(builder, values[place], kind, first.element), first.count)
        emitted = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == types.void else emitted

    def typer(a: Any, b: Any = None, c: Any = None) -> Any:
        return result(*(kind for kind in (a, b, c) if kind is not None))

    type_callable(function)(lambda context: typer)
    lower_builtin(function, *(pattern or [types.VarArg(types.Any)]))(lower)


def call(builder: Any, name: str, *values: Any, returns: Any = None) -> Any:
    signature = ir.FunctionType(returns or values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def generic(builder: Any, name: str, *values: Any, returns: Any = None) -> Any:
    """Calls an LLVM intrinsic whose name ends in its first argument's type."""
    kind = values[0].type
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    return call(builder, f"llvm.{name}.{suffix}", *values, returns=returns)


def shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(I32, len(picks))(list(picks)))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, I32(0))
    return shuffle(builder, first, first, [0] * count)


def _is_float(value: Any) -> bool:
    return not isinstance(getattr(value.type, "element", value.type), ir.IntType)


def same(first: Any, *others: Any) -> Any:
    return first


def _compare(builder: Any, relation: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(left) else builder.icmp_signed)(relation, left, right)


def _define_operators() -> None:
    def arithmetic(name: str) -> Callable[..., Any]:
        return lambda builder, left, right: getattr(builder, "f" * _is_float(left) + name)(left, right)

    def comparison(relation: str) -> Callable[..., Any]:
        return lambda builder, left, right: _compare(builder, relation, left, right)

    def lanes(left: Any, right: Any = None) -> Any:
        return left if isinstance(left, Vector) else None

    def mask(left: Any, right: Any = None) -> Any:
        return Vector(types.boolean, left.count) if isinstance(left, Vector) else None

    names = {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div", "rshift": "ashr", "and_": "and_", "or_": "or_"}
    for function, name in names.items():
        _define(getattr(operator, function), lanes, arithmetic(name), Vector, types.Any)
    for function, relation in {"lt": "<", "le": "<=", "gt": ">", "eq": "=="}.items():
        _define(getattr(operator, function), mask, comparison(relation), Vector, types.Any)


_define_operators()


@intrinsic(prefer_literal=True)
def load(_: Any, pointer: Any, index: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.bitcast(builder.gep(values[0], [values[1]]), kind), align=1)

    return Vector(pointer.dtype, count.literal_value)(pointer, types.int64, count), emit


@intrinsic(prefer_literal=True)
def full(_: Any, value: Any, count: Any) -> Any:
    signature = Vector(types.unliteral(value), count.literal_value)(types.unliteral(value), count)
    return signature, lambda context, builder, signature, values: _repeat(builder, values[0], count.literal_value)


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Bytes count as unsigned; floats become integers by truncation."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(dtype.dtype, types.Float):
            name = "fpext" if _is_float(values[0]) else "uitofp"
        else:
            name = "fptosi" if _is_float(values[0]) else "trunc"
        return getattr(builder, name)(values[0], context.get_value_type(signature.return_type))

    return Vector(dtype.dtype, vector.count)(vector, dtype), emit


@intrinsic
def offset(_: Any, pointer: Any, index: Any, dtype: Any) -> Any:
    """A pointer to `dtype` at the place of `pointer[index]`. An array stands for its first element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(pointer, types.Array):
            start = context.make_array(pointer)(context, builder, start).data
        return builder.bitcast(builder.gep(start, [values[1]]), context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(pointer, types.int64, dtype), emit


@instruction(lambda *_: types.void)
def store(builder: Any, pointer: Any, index: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(builder.gep(pointer, [index]), vector.type.as_pointer()), align=1)


@instruction(lambda *_: types.void)
def prefetch(builder: Any, pointer: Any, index: Any) -> None:
    address = builder.bitcast(builder.gep(pointer, [index]), ir.IntType(8).as_pointer())
    call(builder, "llvm.prefetch.p0", address, I32(0), I32(3), I32(1), returns=ir.VoidType())


def _choose(builder: Any, relation: str, left: Any, right: Any) -> Any:
    return builder.select(_compare(builder, relation, left, right), left, right)


def _reduce(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combines adjacent lanes, then adjacent pairs, and so on."""
    count = vector.type.count
    step = 1
    while step < count:
        vector = combine(vector, shuffle(builder, vector, vector, [lane ^ step for lane in range(count)]))
        step *= 2
    return builder.extract_element(vector, I32(0))


def _extreme(relation: str, name: str) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        if _is_float(vector):
            return _reduce(builder, vector, lambda left, right: _choose(builder, relation, left, right))
        return generic(builder, f"vector.reduce.{name}", vector, returns=vector.type.element)

    return instruction(lambda vector: vector.element)(emit)


# These five take plain numbers too. Where one side is NaN, `lesser` and `greater` give the right one.
lesser = instruction(same)(lambda builder, left, right: _choose(builder, "<", left, right))
greater = instruction(same)(lambda builder, left, right: _choose(builder, ">", left, right))
absolute = instruction(same)(lambda builder, value: generic(builder, "fabs", value))
raised = instruction(same)(lambda builder, value, exponent: generic(builder, "pow", value, exponent))
multiply_add = instruction(same)(lambda builder, left, right, addend: generic(builder, "fmuladd", left, right, addend))

rounded = instruction(same)(lambda builder, value: generic(builder, "rint", value))
root = instruction(same)(lambda builder, value: generic(builder, "sqrt", value))
as_floats = instruction(lambda words: Vector(types.float32, words.count))(
    lambda builder, words: builder.sitofp(words, ir.VectorType(ir.FloatType(), words.type.count))
)
least = _extreme("<", "smin")
greatest = _extreme(">", "smax")
select = instruction(lambda mask, chosen, other: chosen)(lambda builder, *values: builder.select(*values))


@instruction(lambda vector: vector.element)
def total(builder: Any, vector: Any) -> Any:
    return _reduce(builder, vector, builder.fadd if _is_float(vector) else builder.add)


@instruction(same)
def shifted(builder: Any, before: Any, vector: Any) -> Any:
    """`vector` moved up by one lane, with the last lane of `before` coming in."""
    return shuffle(builder, before, vector, range(vector.type.count - 1, 2 * vector.type.count - 1))


@instruction(lambda mask: types.int64)
def bits(builder: Any, mask: Any) -> Any:
    """A bit per lane, the first lane lowest."""
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), I64)


count_bits = instruction(same)(lambda builder, word: builder.ctpop(word))
lowest_bit = instruction(same)(lambda builder, word: builder.cttz(word, ir.IntType(1)(1)))
