"""The reader of NumPy's npy and npz files. Nothing is ever unpickled."""

import io
import math
import zipfile
from dataclasses import replace

import numpy as np

from knn_service.errors import Invalid, listing
from knn_service.tables.readers import sizes
from knn_service.tables.readers.damage import reading
from knn_service.tables.readers.frames import column_of
from knn_service.tables.readers.in_memory import check_dtype, read_array, series_of
from knn_service.tables.source import File
from knn_service.tables.untyped import Column, Origin, UntypedTable, Wanted


def read_npy(file: File, wanted: Wanted) -> UntypedTable:
    with reading("a NumPy array"):
        return read_array(_array(file.data), file.feature_names, wanted, file.max_bytes, Origin("typed"))


def read_npz(file: File, wanted: Wanted) -> UntypedTable:
    with reading("a NumPy archive"), zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        sizes.admit(sizes.of_zip(file.data), file.max_bytes)
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if "X" not in names:
            raise Invalid(f"The archive holds {listing(names) or 'nothing'}; save it as numpy.savez(file, X=X, y=y).")
        untyped = read_array(_member(archive, "X"), file.feature_names, wanted, file.max_bytes, Origin("typed"))
        if "y" not in names:
            return untyped
        return replace(untyped, labels=_labels(_member(archive, "y"), untyped))


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as stream:
        return _array(stream.read(member.file_size))


def _array(data: bytes) -> np.ndarray:
    """A view of the bytes, where numpy.load would first allocate whatever the header claims."""
    stream = io.BytesIO(data)
    is_first_version = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, by_column, dtype = read_header(stream)
    check_dtype(dtype)
    values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if by_column else "C")


def _labels(array: np.ndarray, untyped: UntypedTable) -> Column:
    count = len(untyped)
    if array.shape not in ((count,), (count, 1)):
        raise Invalid(f"X has {count} rows and y has shape {array.shape}; give y one label for each row.")
    return column_of("y", series_of(array.ravel()), replace(untyped.origin, field="labels"))
