"""Groups of numbers and arrays that a kernel receives as one address.

Unpacking twenty arrays costs Numba more than a small search takes, and counting references to them slows inner
loops. In a kernel an array field is a bare pointer: it has no shape, and nothing checks an index.
"""

from inspect import get_annotations
from typing import Annotated, Any, ClassVar, get_args

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import NativeValue, infer_getattr, lower_getattr_generic, models, register_model, unbox

Bytes = Annotated[Any, np.uint8]
Int32s = Annotated[Any, np.int32]
Int64s = Annotated[Any, np.int64]

Floats = Annotated[Any, np.float32]
Doubles = Annotated[Any, np.float64]

ALIGNMENT = 64


class StructType(types.Type):
    """Numba's type for a `Struct`: an address, and fields at fixed offsets from it."""

    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


register_model(StructType)(models.OpaqueModel)


class Struct:
    """Subclasses declare their fields as annotations. An instance keeps its arrays alive and never changes."""

    type: ClassVar[StructType]
    _kinds: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls._kinds = get_annotations(cls)
        cls.type = StructType(cls.__name__, {name: _numba_type(kind) for name, kind in cls._kinds.items()})

    def __init__(self, **fields: Any) -> None:
        self.__dict__.update(fields)
        self._words = np.array([_word(fields[name], kind) for name, kind in self._kinds.items()], np.int64)
        self.address = self._words.ctypes.data

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in self.__dict__.values())


def aligned(size: int, dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    length = size * np.dtype(dtype).itemsize
    spare = np.zeros(length + ALIGNMENT, np.uint8)
    return spare[-spare.ctypes.data % ALIGNMENT :][:length].view(dtype)


def _numba_type(kind: Any) -> Any:
    if get_args(kind):
        return types.CPointer(from_dtype(np.dtype(get_args(kind)[1])))
    return {int: types.int64, float: types.float64}.get(kind) or kind.type


def _word(value: Any, kind: Any) -> int:
    if get_args(kind):
        if value.dtype != get_args(kind)[1] or not value.flags.c_contiguous:
            raise TypeError(f"expected a contiguous array of {get_args(kind)[1]}, got {value.dtype}")
        return value.ctypes.data
    return int(np.float64(value).view(np.int64)) if kind is float else int(value) if kind is int else value.address


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.fields.get(name)


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, address: Any, name: str) -> Any:
    place = builder.gep(address, [ir.IntType(64)(8 * list(struct.fields).index(name))])
    value = builder.load(builder.bitcast(place, context.get_value_type(struct.fields[name]).as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@unbox(StructType)
def _from_address(struct: StructType, address: Any, boxer: Any) -> NativeValue:
    return NativeValue(boxer.pyapi.long_as_voidptr(address))
