"""gzip and deflate, unpacked within a limit."""

import io
from collections.abc import Callable, Iterator
from functools import partial

from zlib_ng import gzip_ng, zlib_ng

from knn_service import work
from knn_service.errors import Invalid
from knn_service.tables.readers import sizes

PIECE_BYTES = 2**22
KEPT_BYTES = 2**25


def gunzip(data: bytes, limit: int) -> bytes:
    return _unpacked(data, limit, "gzip", _gzip_pieces)


def inflate(data: bytes, limit: int) -> bytes:
    """HTTP's deflate, which is zlib's format."""
    return _unpacked(data, limit, "deflate", _zlib_pieces)


def _unpacked(data: bytes, limit: int, name: str, pieces_of: Callable[[bytes], Iterator[bytes]]) -> bytes:
    """A large result is first only measured, so that a bomb costs no memory."""
    kept = io.BytesIO()
    size = 0
    try:
        for piece in pieces_of(data):
            work.checkpoint()
            size += len(piece)
            if size > limit:
                break
            if size <= KEPT_BYTES:
                kept.write(piece)
        sizes.admit(size, limit)
        if size > KEPT_BYTES:
            kept.seek(0)
            kept.writelines(pieces_of(data))
        return kept.getvalue()
    except (OSError, EOFError, zlib_ng.error):  # type: ignore[misc]  # its stub declares an instance
        raise Invalid(f"The {name} data is damaged or cut short; compress it again, or send it uncompressed.") from None


def _gzip_pieces(data: bytes) -> Iterator[bytes]:
    with gzip_ng.GzipNGFile(fileobj=io.BytesIO(data)) as stream:
        yield from iter(partial(stream.read, PIECE_BYTES), b"")


def _zlib_pieces(data: bytes) -> Iterator[bytes]:
    stream = zlib_ng.decompressobj()
    for part in work.slices(len(data), PIECE_BYTES // 1024):  # it expands about a thousandfold at most
        yield stream.decompress(data[part])
        if stream.unused_data:
            break
    if not stream.eof or stream.unused_data:
        raise EOFError
