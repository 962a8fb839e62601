"""`--models`: the exports in a folder, as models that never change."""

import zlib
from datetime import UTC, datetime
from pathlib import Path

from knn_service.errors import Invalid, ServiceError
from knn_service.media_types import PARQUET
from knn_service.model import import_model
from knn_service.registry.entry import Entry
from knn_service.registry.ids import is_id
from knn_service.tables import File


def paths_in(folder: Path) -> list[Path]:
    """A mounted ConfigMap has hidden folders of its own beside the files."""
    paths = sorted(path for path in folder.glob("*.parquet") if not path.name.startswith("."))
    if not paths:
        raise Invalid(f"The folder {folder} has no export; save each model there as ID.parquet.")
    return paths


def entry_of(path: Path) -> Entry:
    """Its version follows from its bytes, so replicas agree on it, and a retrained model has another."""
    try:
        if not is_id(path.stem):
            raise Invalid("Its name is no id; use 1 to 64 letters, digits, '.', '_' or '-'.")
        data = path.read_bytes()
        changed_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        return Entry(path.stem, 1 + zlib.crc32(data) // 4, changed_at, changed_at, import_model(File(data, PARQUET)))
    except OSError as error:
        raise Invalid(f"The model {path} cannot be read ({error.strerror}).") from None
    except ServiceError as error:
        raise Invalid(f"The model {path} cannot be served. {error.detail}") from None
