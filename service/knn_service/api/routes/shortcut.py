"""Small predictions, answered on the event loop, since handing them to a thread costs more than they do.

Requests that arrive in the same turn of the loop, and ask the same of one model, are predicted as one batch.
None waits for a request that has yet to arrive.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, chain, pairwise
from typing import Any

from knn_service.api.context.request import Call, Context
from knn_service.api.output.encoding import check_size, encode
from knn_service.api.output.json import head_of, json_answer
from knn_service.predict import Predictor, SearchOptions
from knn_service.registry import Entry
from knn_service.tables import JsonRows

# How long one answer may keep the event loop to itself: as a rule, and when the index is of no help.
LOOP_MICROSECONDS = 2_000
WORST_LOOP_MICROSECONDS = 50_000

Pieces = list[bytes]


async def answer_on_loop(
    call: Call, entry: Entry, options: SearchOptions, source: JsonRows, discreet: bool
) -> Pieces | None:
    """The JSON answer, or None if the rows need a thread."""
    batches = call.context.batches
    key = (id(entry), id(options), discreet)  # equal options are one object, which `read_upload` remembers
    batch = batches.get(key) or _Batch(call.context, entry, Predictor(entry.model, options, discreet=discreet))
    if not batch.suits_the_loop(len(source.rows)):
        return None
    if call.has_company and batch.predictor.is_plain(source):
        if key not in batches:
            batches[key] = batch
            asyncio.get_running_loop().call_soon(lambda: batches.pop(key).answer_all())
        pieces = await batch.join(source.rows)
        if pieces:
            return pieces
    return batch.answer_alone(source)


class _Batch:
    """One question to one model, and the requests that ask it in this turn of the loop."""

    def __init__(self, context: Context, entry: Entry, predictor: Predictor) -> None:
        self.entry = entry
        self.predictor = predictor
        self._metrics = context.metrics
        self._limit = context.settings.max_response
        self._most_rows = 0  # that are known to suit the loop
        self._rows: list[Sequence[Any]] = []
        self._answers: list[asyncio.Future[Pieces | None]] = []

    def suits_the_loop(self, n_rows: int) -> bool:
        if n_rows <= self._most_rows:
            return n_rows > 0
        if n_rows * self.entry.model.worst_microseconds > WORST_LOOP_MICROSECONDS:
            return False
        if self.predictor.cost(n_rows) > LOOP_MICROSECONDS:
            return False
        self._most_rows = n_rows
        return True

    def answer_alone(self, source: JsonRows) -> Pieces | None:
        queries = self.predictor.read_plain(source)
        if queries is None:
            return None
        pieces = json_answer(self.entry, self.predictor, queries, self._limit)
        self._metrics.count_predictions(self.entry, self.predictor.tally)
        return pieces

    def join(self, rows: Sequence[Any]) -> asyncio.Future[Pieces | None]:
        """The answer to come, which is None if these rows are to be answered alone."""
        self._rows.append(rows)
        self._answers.append(asyncio.Future())
        return self._answers[-1]

    def answer_all(self) -> None:
        answers: Sequence[Pieces | None] = [None] * len(self._rows)
        with suppress(Exception):  # alone, each request gets the error that is its own
            answers = self._answers_together() or answers
        for future, answer in zip(self._answers, answers, strict=True):
            if not future.cancelled():
                future.set_result(answer)

    def _answers_together(self) -> list[Pieces]:
        """Nothing if any row needs a typing rule or a warning, which would have to name its place in a request."""
        queries = self.predictor.read_plain(JsonRows(list(chain.from_iterable(self._rows))))
        if queries is None:
            return []
        check_size(self._most_rows * self.predictor.row_text_bytes, self._limit)
        result = self.predictor.predict(queries)
        if result.warnings:
            return []
        lists = {name: column.to_json() for name, column in result.columns().items()}
        head = head_of(self.entry)
        answers = []
        for start, end in pairwise(accumulate(map(len, self._rows), initial=0)):
            text = encode(head | {name: entries[start:end] for name, entries in lists.items()})
            check_size(len(text), self._limit)
            answers.append([text])
        self._metrics.count_predictions(self.entry, self.predictor.tally)
        return answers
