"""Arrays in a model's state."""

import base64
from typing import Literal, Self

import numpy as np

from knn_service.validation import Frozen

SPARE_BYTES = 16  # after an unpacked array, so that a kernel may load a vector at its last element


class Packed(Frozen):
    """An array as JSON: its little-endian bytes in base64."""

    dtype: Literal["<f8", "<f4", "<i4", "|u1", "|i1"]
    shape: list[int]
    data: str

    @classmethod
    def of(cls, array: np.ndarray, dtype: Literal["<f8", "<f4", "<i4", "|u1", "|i1"]) -> Self:
        return cls(dtype=dtype, shape=list(array.shape), data=base64.b64encode(array.astype(dtype).tobytes()).decode())

    def unpacked(self) -> np.ndarray:
        data = memoryview(base64.b64decode(self.data) + bytes(SPARE_BYTES))[:-SPARE_BYTES]
        return np.frombuffer(data, self.dtype).reshape(self.shape)
