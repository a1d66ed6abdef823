"""A vector of `LANES` floats for numba kernels, which LLVM maps to the registers of any processor.

Arrays are contiguous and indexed as if flat, and no index is checked. `count` is how many elements remain in the row:
a vector touches only the first `min(count, LANES)`, so that one loop body serves the end of a row too.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_jitable, register_model

from rayspace.core.arrays import Array
from rayspace.core.jit import helper

LANES = 32
SHORT = 16  # the lanes of a short vector, for rows that are seldom longer

#: Such processors have twice the registers, and caches that hold more streams at once.
HAS_AVX512 = bool(binding.get_host_cpu_features().get("avx512f"))

# An output larger than this would not stay in the cache, so it is written past it.
STREAM_BYTES = 24 << 20

_I8, _I32 = ir.IntType(8), ir.IntType(32)


class Vector(types.Type):
    """The numba type of a fixed number of values of one dtype."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `array[index]`, the first two arguments of every memory operation."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def _splat(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_I32, lanes), None))


def _call(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    suffix = f"v{vector.count}f{32 if vector.element == ir.FloatType() else 64}"
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name.format(suffix)), arguments)


def _is_whole(builder: Any, count: Any, lanes: int) -> Any:
    return builder.icmp_signed(">=", count, count.type(lanes))


def _mask(builder: Any, count: Any, lanes: int) -> Any:
    index = ir.Constant(ir.VectorType(_I32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", index, _splat(builder, builder.trunc(count, _I32), lanes))


def _sources(lanes: int) -> tuple[Any, Any, Any]:
    """The operations that cannot take their lanes from a vector."""

    @intrinsic
    def full(_: Any, array: Any, value: Any) -> Any:
        """A vector with the dtype of `array`, and `value` in every lane."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _splat(builder, context.cast(builder, arguments[1], signature.args[1], array.dtype), lanes)

        return Vector(array.dtype, lanes)(array, value), generate

    @intrinsic
    def load(_: Any, array: Any, index: Any, count: Any) -> Any:
        """`array[index : index + count]`, padded with zeros."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = context.get_value_type(signature.return_type)
            pointer = builder.bitcast(_address(context, builder, signature, arguments), vector.as_pointer())
            result = cgutils.alloca_once(builder, vector)
            with builder.if_else(_is_whole(builder, arguments[2], lanes), likely=True) as (whole, part):
                with whole:
                    builder.store(builder.load(pointer, align=4), result)
                with part:
                    masked = (pointer, _I32(4), _mask(builder, arguments[2], lanes), ir.Constant(vector, None))
                    builder.store(_call(builder, "llvm.masked.load.{}.p0", vector, vector, *masked), result)
            return builder.load(result)

        return Vector(array.dtype, lanes)(array, index, types.intp), generate

    @intrinsic
    def prefetch(_: Any, array: Any, index: Any) -> Any:
        """Start to bring the vector at `array[index]` into the cache. An index outside the array is harmless."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            pointer = builder.bitcast(_address(context, builder, signature, arguments), _I8.as_pointer())
            kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            for line in range(0, lanes * array.dtype.bitwidth // 8, 64):
                builder.call(function, [builder.gep(pointer, [_I32(line)]), _I32(0), _I32(2), _I32(1)])

        return types.none(array, index), generate

    return full, load, prefetch


full, load, prefetch = _sources(LANES)
full_short, load_short, prefetch_short = _sources(SHORT)


@intrinsic
def item(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, without the test for a negative index that would fill an inner loop."""
    return array.dtype(array, index), lambda context, builder, *rest: builder.load(_address(context, builder, *rest))


@intrinsic
def put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.flat[index] = value`, likewise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments))

    return types.none(array, index, array.dtype), generate


@intrinsic
def store(_: Any, array: Any, index: Any, count: Any, value: Any, stream: Any) -> Any:
    """`array[index : index + count] = value`. With `stream`, aligned vectors go past the cache: end with `fence`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        count, value, stream = arguments[2:]
        pointer = builder.bitcast(_address(context, builder, signature, arguments), value.type.as_pointer())
        aligned = cgutils.is_null(builder, builder.and_(builder.ptrtoint(pointer, _I32), _I32(15)))
        with builder.if_else(_is_whole(builder, count, value.type.count), likely=True) as (whole, part):
            with whole, builder.if_else(builder.and_(stream, aligned)) as (past_cache, through_cache):
                with past_cache:
                    hint = builder.module.add_metadata([_I32(1)])
                    builder.store(value, pointer, align=16).set_metadata("nontemporal", hint)
                with through_cache:
                    builder.store(value, pointer, align=4)
            with part:
                masked = (value, pointer, _I32(4), _mask(builder, count, value.type.count))
                _call(builder, "llvm.masked.store.{}.p0", value.type, ir.VoidType(), *masked)

    return types.none(array, index, types.intp, value, types.boolean), generate


@intrinsic
def fence(_: Any) -> Any:
    """Make streamed stores visible to other threads."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        builder.fence("seq_cst")

    return types.none(), generate


@intrinsic
def fma(_: Any, factor: Any, value: Any, base: Any) -> Any:
    """`factor * value + base`, where `factor` is a vector or a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second, third = arguments
        if not isinstance(factor, Vector):
            first = _splat(builder, context.cast(builder, first, factor, value.dtype), value.lanes)
        return _call(builder, "llvm.fmuladd.{}", second.type, second.type, first, second, third)

    return value(factor, value, base), generate


def _pairwise(build: Any) -> Any:
    @intrinsic
    def operation(_: Any, first: Any, second: Any) -> Any:
        return first(first, second), lambda context, builder, _, arguments: build(builder, *arguments)

    return operation


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _across_lanes(build: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = arguments[0]
        while (half := value.type.count // 2) > 0:
            halves = (ir.Constant(ir.VectorType(_I32, half), list(range(start, start + half))) for start in (0, half))
            value = build(builder, *[builder.shuffle_vector(value, value, lanes) for lanes in halves])
        return builder.extract_element(value, _I32(0))

    @intrinsic
    def operation(_: Any, vector: Any) -> Any:
        return vector.dtype(vector), generate

    return operation


#: Of two vectors, lane by lane.
divide, maximum = _pairwise(ir.IRBuilder.fdiv), _pairwise(_larger)
#: Of the lanes of one vector.
total, greatest = _across_lanes(ir.IRBuilder.fadd), _across_lanes(_larger)


@intrinsic
def find(_: Any, vector: Any, value: Any) -> Any:
    """The first lane that equals `value`, or the number of lanes."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        equal = builder.fcmp_ordered("==", arguments[0], _splat(builder, arguments[1], vector.lanes))
        first = builder.cttz(builder.bitcast(equal, ir.IntType(vector.lanes)), cgutils.false_bit)
        return builder.zext(first, context.get_value_type(types.intp))

    return types.intp(vector, vector.dtype), generate


@intrinsic
def tagged(_: Any, vector: Any, tag: Any, mask: Any) -> Any:
    """Each lane with the low bits of `mask` replaced by `tag`, which then rides along through `maximum`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        whole = ir.IntType(vector.dtype.bitwidth)
        kept, added = (
            _splat(builder, builder.trunc(bits, whole), vector.lanes)
            for bits in (builder.not_(arguments[2]), arguments[1])
        )
        return builder.bitcast(
            builder.or_(builder.and_(builder.bitcast(arguments[0], kept.type), kept), added), arguments[0].type
        )

    return vector(vector, types.int64, types.int64), generate


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """The bits of a float, as an integer."""
    whole = ir.IntType(value.bitwidth)
    return types.int64(value), lambda context, builder, _, given: builder.zext(
        builder.bitcast(given[0], whole), ir.IntType(64)
    )


@register_jitable
def aligned(size: int, dtype: np.dtype) -> Array:
    """An empty array that starts on a cache line, as a load that straddles two takes twice as long."""
    array = np.empty(size + 16, dtype)
    return array[-np.int64(array.ctypes.data) % 64 // array.itemsize :][:size]


@helper
def fill(target: Array, source: Array) -> None:
    """`target.flat[:] = source.flat[: target.size]`."""
    for e in range(0, target.size, LANES):
        store(target, e, target.size - e, load(source, e, target.size - e), False)


@helper
def add_scaled(target: Array, to: int, source: Array, at: int, count: int, factor: float) -> None:
    """`target[to : to + count] += factor * source[at : at + count]`."""
    for e in range(0, count, LANES):
        store(
            target,
            to + e,
            count - e,
            fma(factor, load(source, at + e, count - e), load(target, to + e, count - e)),
            False,
        )


@helper
def inner(first: Array, at: int, second: Array, start: int, count: int) -> float:
    """The inner product of `first[at : at + count]` and `second[start : start + count]`."""
    sums = full(first, 0)
    for e in range(0, count, LANES):
        sums = fma(load(first, at + e, count - e), load(second, start + e, count - e), sums)
    return total(sums)


@helper
def first_lane(array: Array, index: int, step: int) -> int:
    """Where to start the vectors of a row at `index`, 0 or less, so that all but a short first one can stream.

    If rows that are `step` long differ in their alignment, the vectors are put on whole cache lines.
    """
    ahead = -(np.int64(array.ctypes.data) // array.itemsize + index) % (16 if step % 4 else 4)
    return int(ahead) - LANES if ahead else 0
