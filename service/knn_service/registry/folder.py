"""`--models`: the exports and the sharded models in a folder, as models that never change."""

import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from knn_service.errors import Invalid, ServiceError
from knn_service.media_types import PARQUET
from knn_service.model import Model, import_model
from knn_service.registry.entry import Entry
from knn_service.registry.ids import is_id
from knn_service.tables import File


class Folder:
    """An export is `ID.parquet`, and a sharded model `ID/model.json`. `scheduler` is Dask's address for those."""

    def __init__(self, path: Path, scheduler: str | None) -> None:
        self.path = path
        self._scheduler = scheduler

    def entries(self) -> Iterator[Entry]:
        """A mounted ConfigMap has hidden folders of its own beside the files."""
        named = [(path.stem, path) for path in self.path.glob("[!.]*.parquet")]
        named += [(path.parent.name, path) for path in self.path.glob("[!.]*/model.json")]
        if not named:
            raise Invalid(f"The folder {self.path} has no export; save each model there as ID.parquet.")
        for model_id, path in sorted(named):
            try:
                yield self._entry(model_id, path)
            except OSError as error:
                raise Invalid(f"The model {path} cannot be read ({error.strerror}).") from None
            except ServiceError as error:
                raise Invalid(f"The model {path} cannot be served. {error.detail}") from None

    def close(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    def _entry(self, model_id: str, path: Path) -> Entry:
        """Its version follows from its bytes, so replicas agree on it, and a retrained model has another."""
        if not is_id(model_id):
            raise Invalid("Its name is no id; use 1 to 64 letters, digits, '.', '_' or '-'.")
        data = path.read_bytes()
        model = import_model(File(data, PARQUET)) if path.suffix == ".parquet" else self._sharded(path.parent)
        changed_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return Entry(model_id, 1 + zlib.crc32(data) // 4, changed_at, changed_at, model)

    def _sharded(self, path: Path) -> Model:
        if not self._scheduler:
            raise Invalid("It is sharded; name the scheduler of its cluster with --dask.")
        return _shards().load(self._connection, path)

    @cached_property
    def _connection(self) -> Any:
        return _shards().Connection(self._scheduler)


def _shards() -> Any:
    try:
        from knn_service import shards
    except ImportError:
        raise Invalid("A sharded model needs Dask; install knn-service with the extra [dask].") from None
    return shards
