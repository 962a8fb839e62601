"""A sharded model as a folder: `model.json`, and a Parquet file for each shard, which the workers write and read."""

import base64
import uuid
import zlib
from functools import partial
from pathlib import Path

from pydantic import Field, ValidationError

from knn_service.errors import Invalid
from knn_service.model import FORMAT
from knn_service.shards.cluster import Shards
from knn_service.shards.connection import Connection
from knn_service.shards.model import ShardedModel
from knn_service.shards.placement import Build
from knn_service.shards.plan import Plan
from knn_service.shards.shard import Shard
from knn_service.tables import chunk_in_groups, concatenate, from_parquet, groups_of_chunk, to_parquet
from knn_service.text import loaded
from knn_service.validation import Frozen

MANIFEST = "model.json"
PIECE_BYTES = 4 << 20


class _Manifest(Frozen):
    """`token` is in the names of the shards' files, so that those of two saves are never mixed."""

    plan: Plan
    token: str = Field(pattern="^[0-9a-f]{32}$")
    checksums: list[int]
    first_row: str  # a chunk, in base64
    total_bytes: int
    class_totals: list[float] | None


def save(model: ShardedModel, folder: Path) -> None:
    """The manifest changes last, and in one step. The shards of the save before stay, for the servers that hold it."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    token = uuid.uuid4().hex
    kept = {token, _token_in(folder)}
    calls = {place: (_path(folder, token, place),) for place in range(len(model.plan.sizes))}
    checksums = model.shards.ask_each(_write, calls)
    if not all(path.is_file() for (path,) in calls.values()):
        raise Invalid(f"The workers do not share {folder} with this process; save to a folder that all of them mount.")
    manifest = _Manifest(
        plan=model.plan,
        token=token,
        checksums=checksums,
        first_row=base64.b64encode(to_parquet(model.rows.table())).decode(),
        total_bytes=model.total_bytes,
        class_totals=model.totals,
    )
    (folder / f".{token}").write_text(manifest.model_dump_json(), "utf-8")
    (folder / f".{token}").replace(folder / MANIFEST)
    for path in folder.glob("shard-*.parquet"):
        if path.name.split("-")[1] not in kept:
            path.unlink()


def _token_in(folder: Path) -> str | None:
    try:
        return _Manifest.model_validate_json((folder / MANIFEST).read_bytes()).token
    except (OSError, ValidationError):
        return None


def load(connection: Connection, folder: Path) -> ShardedModel:
    """It returns at once, while the workers read and index their shards."""
    folder = folder.resolve()
    try:
        manifest = _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError:
        raise Invalid(f"{folder / MANIFEST} is damaged, or from a later release; save the model again.") from None
    plan = manifest.plan
    if plan.state.format > FORMAT or len(manifest.checksums) != len(plan.sizes):
        raise Invalid(f"{folder / MANIFEST} is not of a format that this release reads; upgrade knn-service.")
    if plan.state.columns.encoder:
        loaded(plan.state.columns.encoder)
    paths = [_path(folder, manifest.token, place) for place in range(len(plan.sizes))]
    for path in paths:
        if not path.is_file():
            raise Invalid(f"The shard {path} is missing; copy the whole folder, or save the model again.")

    builds = [  # under keys that every server of this model gives them
        Build(path.stem, partial(_read, plan, path, checksum))
        for path, checksum in zip(paths, manifest.checksums, strict=True)
    ]
    shards = Shards(connection, builds, manifest.total_bytes * max(plan.sizes) // plan.census.n_rows)
    first = from_parquet(base64.b64decode(manifest.first_row), plan.state.columns)
    return ShardedModel(plan, first, shards, manifest.total_bytes, manifest.class_totals)


def _path(folder: Path, token: str, place: int) -> Path:
    return folder / f"shard-{token}-{place:05}.parquet"


def _write(shard: Shard, path: Path) -> int:
    """In small pieces, since the worker may have little room left."""
    rows = shard.model.rows
    checksum = 0
    with path.open("wb") as file:
        for piece in chunk_in_groups(map(rows.table_of, rows.runs(PIECE_BYTES))):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
    return checksum


def _read(plan: Plan, path: Path, checksum: int) -> Shard:
    if _checksum(path) != checksum:
        raise OSError(f"{path} has changed since it was saved.")
    return Shard(plan, concatenate(list(groups_of_chunk(path, plan.state.columns))))


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while piece := file.read(PIECE_BYTES):
            checksum = zlib.crc32(piece, checksum)
    return checksum
