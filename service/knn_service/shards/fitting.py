"""From a Dask frame to a sharded model: fit on a sample, count every partition, and then index each."""

import uuid
import zlib
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import polars as pl
from distributed import Client

from knn_service.errors import Invalid, refusal, shorten
from knn_service.model import FitOptions, State, fit_state, numbered
from knn_service.shards import sampling
from knn_service.shards.cluster import Shards
from knn_service.shards.connection import Connection
from knn_service.shards.model import ShardedModel
from knn_service.shards.placement import Build
from knn_service.shards.plan import Census, Plan
from knn_service.shards.shard import Shard
from knn_service.tables import (
    ReadOptions,
    Schema,
    Table,
    Unlabeled,
    apply_schema,
    encoded_by,
    infer_table,
    source_of,
    with_vectors,
)
from knn_service.text import Pretrained

_held_encoder = lru_cache(1)(Pretrained.load)  # on a worker, for all its partitions


class _Reading(NamedTuple):
    """How a worker reads a partition."""

    schema: Schema
    options: ReadOptions
    encoder: str | None

    def table_of(self, frame: pd.DataFrame, number: int) -> Table | None:
        schema = self.schema
        if not len(frame):
            return None
        try:
            return apply_schema(source_of(frame, self.options), schema, "add", id_column=schema.id_column)
        except Unlabeled:
            return None
        except Invalid as error:
            raise Invalid(f"In partition {number}: {error.detail}", error.faults) from None


class _Counted(NamedTuple):
    """What a first reading of a partition found. `ends` are the least and greatest of each of its numbers."""

    census: Census
    ends: np.ndarray
    checksum: int
    nbytes: int


def fit(connection: Connection, frame: Any, options: FitOptions, encoder: Pretrained | None) -> ShardedModel:
    client = connection.client
    partitions = frame.to_delayed()
    lengths = _computed(client, [dask.delayed(len)(each) for each in partitions])
    if not sum(lengths):
        raise refusal("rows", "There are no rows; give at least one.")
    share = sampling.share_of(sum(lengths), len(frame.columns))
    samples = [dask.delayed(sampling.sample_of)(each, share, number) for number, each in enumerate(partitions)]
    sampled = pd.concat(_computed(client, samples))
    sample = infer_table(source_of(sampled, options), options.roles)
    state = fit_state(numbered(encoded_by(sample, encoder)), options.choices)
    _check_ids(client, frame, state.columns, sum(lengths))
    reading = _Reading(
        state.columns,
        ReadOptions(**{name: getattr(options, name) for name in ReadOptions.model_fields}),
        encoder.source if encoder else None,
    )
    counting = [
        dask.delayed(_count)(_opaque(reading), each, number, state.settings.task)
        for number, each in enumerate(partitions)
    ]
    counted = {number: found for number, found in enumerate(_computed(client, counting)) if found}
    if share < 1:
        n_unlabeled = sum(lengths) - sum(each.census.n_rows for each in counted.values())
        warnings = sampling.of_all_rows(state.warnings, len(sampled) - len(sample), n_unlabeled)
        state = state.model_copy(update={"warnings": warnings})
    plan = _plan(state, list(counted.values()))
    token = uuid.uuid4().hex
    builds = [
        Build(
            f"shard-{token}-{place}",
            partial(_index, plan, reading, number, place, each.checksum),
            (partitions[number],),
        )
        for place, (number, each) in enumerate(counted.items())
    ]
    shards = Shards(connection, builds, max(each.nbytes for each in counted.values()))
    return _model_of(plan, shards).checked(options.choices)


def _opaque(value: Any) -> Any:
    """One copy in the graph, which Dask does not look into."""
    return dask.delayed(value, traverse=False)


def _computed(client: Client, tasks: list[Any]) -> list[Any]:
    return client.gather(client.compute(tasks))


def _check_ids(client: Client, frame: Any, schema: Schema, n_rows: int) -> None:
    if not schema.id_column:
        return
    column = next(name for name in frame.columns if str(name).strip() == schema.id_column.strip())
    if client.compute(frame[column].nunique()).result() < n_rows:
        name = shorten(schema.id_column)
        raise refusal("id_column", f"Column '{name}' lacks or repeats an id; correct it, or list it under metadata.")


def _count(reading: _Reading, frame: pd.DataFrame, number: int, task: str) -> _Counted | None:
    table = reading.table_of(frame, number)
    if table is None:
        return None
    ends = np.array([choose.reduce(table.numbers) for choose in (np.fmin, np.fmax)], np.float64)
    census = Census.of(table, classify=task == "classification")
    return _Counted(census, ends, _checksum(table), int(frame.memory_usage(deep=True).sum()))


def _checksum(table: Table) -> int:
    checksum = zlib.crc32(np.ascontiguousarray(table.numbers).data)
    for column in (*table.texts, *table.metadata, table.labels, table.ids, table.weights):
        if column is not None:
            checksum = zlib.crc32(pl.Series(column).hash().to_numpy().data, checksum)
    return checksum


def _plan(state: State, counted: list[_Counted]) -> Plan:
    parts = [each.census for each in counted]
    census = Census.total(parts, state.columns)
    scaling = state.scaling.covering(np.concatenate([each.ends for each in counted]))
    counters = {"next_id": census.n_rows, "next_arrival": census.n_rows}
    state = state.model_copy(update=counters | {"scaling": scaling})
    return Plan(state=state, census=census, sizes=[part.n_rows for part in parts])


def _index(plan: Plan, reading: _Reading, number: int, place: int, checksum: int, frame: pd.DataFrame) -> Shard:
    table = reading.table_of(frame, number)
    if table is None or _checksum(table) != checksum:
        raise Invalid(f"Partition {number} is no longer as it was counted; fit the model again.")
    arrivals = plan.starts[place] + np.arange(len(table))
    ids = pl.Series(arrivals) if table.ids is None else table.ids
    if reading.encoder:
        _held_encoder(reading.encoder)
    return Shard(plan, with_vectors(replace(table, schema=plan.state.columns, ids=ids, arrivals=arrivals)))


def _model_of(plan: Plan, shards: Shards) -> ShardedModel:
    total_bytes = sum(shards.ask(Shard.nbytes))
    (first,) = shards.ask_each(Shard.rows_that_arrived_as, {0: (np.zeros(1, np.int64),)})
    totals = None
    if plan.state.settings.class_weights and plan.state.columns.weight_column:
        for place in range(len(plan.sizes)):  # one after another, since the order of a sum decides its last bits
            (totals,) = shards.ask_each(Shard.class_totals, {place: (totals,)})
    return ShardedModel(plan, first, shards, total_bytes, None if totals is None else totals.tolist())
