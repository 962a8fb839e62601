"""A model in a pickle. Dask, Spark and Ray send one with every task, and a process indexes it only once."""

import hashlib
import threading
from typing import NamedTuple

from knn_service.media_types import PARQUET
from knn_service.model import Model, export_model, import_model
from knn_service.tables import File
from knn_service.text import Pretrained

REMEMBERED = 2  # models, which stay in memory until others have been unpickled

_unpacked: dict[bytes, tuple[Model, Pretrained | None]] = {}
_unpacking = threading.Lock()


class Pickled(NamedTuple):
    """A model's export with its digest, and the name of any encoder."""

    export: bytes
    digest: bytes
    encoder: str | None

    @classmethod
    def of(cls, model: Model, encoder: Pretrained | None) -> "Pickled":
        export = export_model(model)
        return cls(export, hashlib.sha256(export).digest(), encoder.source if encoder else None)

    def unpacked(self) -> tuple[Model, Pretrained | None]:
        with _unpacking:
            found = _unpacked.pop(self.digest, None)
            if found is None:
                encoder = Pretrained.load(self.encoder) if self.encoder else None
                found = (imported(self.export), encoder)
            _unpacked[self.digest] = found
            if len(_unpacked) > REMEMBERED:
                del _unpacked[next(iter(_unpacked))]
            return found


def imported(data: bytes) -> Model:
    return import_model(File(data, PARQUET))
