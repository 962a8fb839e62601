"""Instructions on a block of rows, in which an int32 lane holds four code bytes of one row.

This is the only file that knows about instruction sets.
"""

import re
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from llvmlite.binding import get_host_cpu_name
from numba import config
from numba.core.codegen import get_host_cpu_features

from knn_service.search.simd import I32, call, generic, instruction, same, shuffle

_FEATURES = set((get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(","))
# LLVM may leave dotprod out of a host's features, where its name implies it.
_ARM_WITH_DOTS = r"apple-(m|a1[3-9])|neoverse-|ampere|oryon|cortex-(a55|a7[5-8]|a[57]\d\d|x)"
_NAMED_ARM = re.match(_ARM_WITH_DOTS, config.CPU_NAME or get_host_cpu_name())
_SDOT = "+dotprod" in _FEATURES or bool(_NAMED_ARM and "-dotprod" not in _FEATURES)
_WIDE = "+avx512bw" in _FEATURES
_VNNI = ("+avx512vnni" if _WIDE else "+avxvnni") in _FEATURES
_PAIRS = not _VNNI and "+avx2" in _FEATURES

LANES = 64 if _WIDE else 16
"""Rows in a block: as many as let four queries keep their sums in registers."""

SIGNED_STEP = 2 if _PAIRS else 1
"""`dot4` takes signed bytes from -128 / SIGNED_STEP to 127 / SIGNED_STEP. Without VNNI, larger ones saturate."""

WRAPS = _PAIRS
"""Whether `wrapping_dot4` is another instruction than `dot4`, and takes half its time."""


def _view(builder: Any, words: Any, width: int) -> Any:
    return builder.bitcast(words, ir.VectorType(ir.IntType(width), words.type.count * 32 // width))


def _byte(builder: Any, words: Any, place: int, signed: bool = False) -> Any:
    top = builder.shl(words, words.type([24 - 8 * place] * LANES))
    return (builder.ashr if signed else builder.lshr)(top, words.type([24] * LANES))


def _register_dot4(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    left = _view(builder, unsigned, 8)
    right = _view(builder, signed, 8)
    if _SDOT:  # both sides are signed, and u * s = (u - 128) * s - (-128) * s
        lowest = left.type([-128] * 16)
        name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
        shift = call(builder, name, sums.type(None), lowest, right)
        return builder.sub(call(builder, name, sums, builder.xor(left, lowest), right), shift)
    if _VNNI:
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}", sums, left, right)
    return builder.add(sums, _pairs_added(builder, _pair_products(builder, unsigned, signed)))


def _pair_products(builder: Any, unsigned: Any, signed: Any) -> Any:
    name = "avx512.pmaddubs.w.512" if _WIDE else "avx2.pmadd.ub.sw"
    operands = _view(builder, unsigned, 8), _view(builder, signed, 8)
    return call(builder, f"llvm.x86.{name}", *operands, returns=_view(builder, signed, 16).type)


def _pairs_added(builder: Any, shorts: Any) -> Any:
    name = "avx512.pmaddw.d.512" if _WIDE else "avx2.pmadd.wd"
    ones = shorts.type([1] * shorts.type.count)
    return call(builder, f"llvm.x86.{name}", shorts, ones, returns=ir.VectorType(I32, shorts.type.count // 2))


def _by_register(builder: Any, emit: Callable[..., Any], *blocks: Any) -> Any:
    width = 4 if _SDOT else 16 if _WIDE else 8
    registers = [range(start, start + width) for start in range(0, LANES, width)]
    parts = [emit(builder, *(shuffle(builder, words, words, lanes) for words in blocks)) for lanes in registers]
    while len(parts) > 1:
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _dot4(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    if _VNNI or _PAIRS or _SDOT:
        return _by_register(builder, _register_dot4, sums, unsigned, signed)
    for place in range(4):
        sums = builder.add(sums, builder.mul(_byte(builder, unsigned, place), _byte(builder, signed, place, True)))
    return sums


dot4 = instruction(same)(_dot4)
"""`sums` plus the dot product of each lane's four unsigned and four signed bytes."""


@instruction(same)
def wrapping_dot4(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """As `dot4`. With WRAPS, each lane's sum is kept as two halves of 16 bits, which `wrapped_sum` puts together."""

    def add(builder: Any, halves: Any, *operands: Any) -> Any:
        return builder.bitcast(builder.add(_view(builder, halves, 16), _pair_products(builder, *operands)), halves.type)

    return _by_register(builder, add, sums, unsigned, signed) if WRAPS else _dot4(builder, sums, unsigned, signed)


@instruction(same)
def wrapped_sum(builder: Any, sums: Any, addend: Any) -> Any:
    """With WRAPS it is modulo 65,536, which is still a lower bound of a sum that is not negative."""
    if not WRAPS:
        return builder.add(sums, addend)
    sums = _by_register(builder, lambda builder, halves: _pairs_added(builder, _view(builder, halves, 16)), sums)
    return builder.and_(builder.add(sums, addend), sums.type([0xFFFF] * LANES))


def _on_bytes(name: str) -> Any:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.bitcast(generic(builder, name, _view(builder, left, 8), _view(builder, right, 8)), left.type)

    return instruction(same)(emit)


byte_min = _on_bytes("umin")
byte_max = _on_bytes("umax")
byte_excess = _on_bytes("usub.sat")


@instruction(same)
def largest_byte(builder: Any, words: Any) -> Any:
    largest = _byte(builder, words, 0)
    for place in (1, 2, 3):
        largest = generic(builder, "umax", largest, _byte(builder, words, place))
    return largest
