"""The reader of NumPy's npy and npz files. Nothing is ever unpickled."""

import io
import math
import zipfile
from dataclasses import replace

import numpy as np
import polars as pl

from knn_service import work
from knn_service.errors import Fault, Invalid, listing
from knn_service.tables.readers import sizes
from knn_service.tables.readers.parquet_arrow import read_frame, reading, simplified
from knn_service.tables.source import File
from knn_service.tables.untyped import Column, Origin, UntypedTable, Wanted, no_rows


def read_npy(file: File, wanted: Wanted) -> UntypedTable:
    with reading("a NumPy array"):
        return _read_rows(_array(file.data), file, wanted)


def read_npz(file: File, wanted: Wanted) -> UntypedTable:
    with reading("a NumPy archive"), zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        sizes.admit(sizes.of_zip(file.data), file.max_bytes)
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if "X" not in names:
            raise Invalid(f"The archive holds {listing(names) or 'nothing'}; save it as numpy.savez(file, X=X, y=y).")
        untyped = _read_rows(_member(archive, "X"), file, wanted)
        return replace(untyped, labels=_labels(_member(archive, "y"), len(untyped))) if "y" in names else untyped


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
    if dtype.kind not in "biufUSM":
        held = "Python objects" if dtype.hasobject else f"values of type {dtype}"
        raise Invalid(f"The array holds {held}, which are not read; convert it with astype(float) or astype(str).")
    values = np.frombuffer(data, dtype, math.prod(shape), stream.tell())
    return values.reshape(shape, order="F" if by_column else "C")


def _read_rows(array: np.ndarray, file: File, wanted: Wanted) -> UntypedTable:
    if array.ndim != 2:
        raise Invalid(f"The array has shape {array.shape}; reshape it to (rows, features).")
    if not array.size:
        raise no_rows()
    names = wanted.positions(file.feature_names, array.shape[1])
    if len(names) != array.shape[1]:
        detail = f"Each row has {array.shape[1]} values; {wanted.width_rule(file.feature_names, names)}."
        raise Invalid(detail, [Fault("rows", f"expected {len(names)} values, got {array.shape[1]}", row=0)])
    if array.dtype.kind not in "iuf" or not all(wanted.reads(name) and wanted.may_be_float(name) for name in names):
        work.reserve(2 * array.nbytes)
        frame = pl.DataFrame({name: _series(array[:, place]) for place, name in enumerate(names)})
        return read_frame(frame, wanted, file.max_bytes)
    dtype = array.dtype if array.dtype in (np.uint8, np.float32) else np.dtype(np.float64)
    work.reserve(array.size * dtype.itemsize)
    with np.errstate(over="ignore", invalid="ignore"):
        return UntypedTable(names, Origin("typed"), np.array(array, dtype, order="C"), names, {})


def _labels(array: np.ndarray, count: int) -> Column:
    if array.shape not in ((count,), (count, 1)):
        raise Invalid(f"X has {count} rows and y has shape {array.shape}; give y one label for each row.")
    return Column("y", simplified("y", _series(array.ravel())), Origin("typed", field="labels"))


def _series(values: np.ndarray) -> pl.Series:
    plain = {"S": "U", "f": "float64", "M": "datetime64[us]"}.get(values.dtype.kind)
    return pl.Series(values.astype(plain or values.dtype.newbyteorder("=")))
