"""Small predictions. Those that ask the same of one model, and are waiting at the same time, are one batch.

A quick batch is answered on the event loop, since handing it to a thread costs more than it does. A slower one
goes to a thread at once, or as soon as the batch before it is back. None waits for a request that has yet to arrive.
"""

import asyncio
import logging
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import accumulate, chain, pairwise
from typing import Any

from knn_service.api.context.pools import LONG_MICROSECONDS
from knn_service.api.context.request import Call, Context
from knn_service.api.output.encoding import check_size, encode
from knn_service.api.output.json import head_with_warnings, json_answer
from knn_service.errors import ServiceError
from knn_service.model import Queries
from knn_service.predict import Predictor, SearchOptions
from knn_service.registry import Entry
from knn_service.tables import JsonRows

# How long one answer may keep the event loop to itself: as a rule, and when the index is of no help.
LOOP_MICROSECONDS = 2_000
WORST_LOOP_MICROSECONDS = 50_000

CONVOY_MICROSECONDS = 500_000

Pieces = list[bytes]
Request = tuple[Sequence[Any], asyncio.Future[Pieces | None]]
Answers = dict[asyncio.Future[Pieces | None], Pieces]


async def answer_small(
    call: Call, entry: Entry, options: SearchOptions, source: JsonRows, discreet: bool
) -> Pieces | None:
    """The JSON answer, or None if the rows have to go the usual way."""
    batches = call.context.batches
    key = (id(entry), id(options), discreet)  # equal options are one object, which `read_upload` remembers
    batch = batches.get(key) or _Batch(call.context, entry, Predictor(entry.model, options, discreet=discreet))
    if not batch.suits_the_loop(len(source.rows)):
        return await _answer_in_convoy(call.context, key, batch, source)
    if call.has_company and batch.predictor.is_plain(source):
        if key not in batches:
            batches[key] = batch
            asyncio.get_running_loop().call_soon(lambda: batches.pop(key).answer_here())
        pieces = await batch.join(source.rows)
        if pieces:
            return pieces
    return batch.answer_alone(source)


async def _answer_in_convoy(context: Context, question: Hashable, like: "_Batch", source: JsonRows) -> Pieces | None:
    key = ("convoy", question)
    predictor = like.predictor
    if not (source.rows and predictor.is_plain(source)) or predictor.cost(len(source.rows)) > LONG_MICROSECONDS:
        return None
    batch = context.batches.get(key) or _Batch(context, like.entry, copy(predictor))
    n_rows = batch.n_rows + len(source.rows)
    if n_rows > context.settings.max_queue or predictor.cost(n_rows) > CONVOY_MICROSECONDS:
        return None
    context.batches[key] = batch
    if key not in context.convoys:
        context.convoys[key] = asyncio.create_task(_drive(context, key))
    context.lanes.quick.gathering += 1
    return await batch.join(source.rows)


async def _drive(context: Context, key: Hashable) -> None:
    try:
        while key in context.batches:
            batch = context.batches.pop(key)
            context.lanes.quick.gathering -= batch.n_requests
            await batch.answer_in_a_thread()
    finally:
        del context.convoys[key]


@contextmanager
def _left_to_each_request() -> Iterator[None]:
    """If a batch fails, its requests are answered alone, and each gets the error that is its own."""
    try:
        yield
    except (ServiceError, MemoryError):
        pass
    except Exception:
        logging.getLogger("knn_service").exception("A batch of predictions failed.")


class _Batch:
    """One question to one model, and the requests that wait to ask it."""

    def __init__(self, context: Context, entry: Entry, predictor: Predictor) -> None:
        self.entry = entry
        self.predictor = predictor
        self.n_rows = 0
        self._context = context
        self._most_rows = 0  # that are known to suit the loop
        self._requests: list[Request] = []

    @property
    def n_requests(self) -> int:
        return len(self._requests)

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
        pieces = json_answer(self.entry, self.predictor, queries, self._context.settings.max_response)
        self._context.metrics.count_predictions(self.entry, self.predictor.tally)
        return pieces

    def join(self, rows: Sequence[Any]) -> asyncio.Future[Pieces | None]:
        """The answer to come, which is None if these rows are to be answered alone."""
        future = asyncio.Future[Pieces | None]()
        self._requests.append((rows, future))
        self.n_rows += len(rows)
        return future

    def answer_here(self) -> None:
        answers: Answers = {}
        with _left_to_each_request():
            answers = self._answers_together()
        self._deliver(answers)

    async def answer_in_a_thread(self) -> None:
        answers: Answers = {}
        registry = self._context.registry

        def answer() -> Answers:
            with registry.using(self.entry.id):
                return self._answers_together()

        try:
            with _left_to_each_request(), registry.job() as job:
                lane = self._context.lanes.for_cost(self.predictor.cost(self.n_rows))
                answers = await lane.run(self.entry.id, job, answer)
        finally:
            self._deliver(answers)

    def _deliver(self, answers: Answers) -> None:
        if answers:
            self._context.metrics.count_predictions(self.entry, self.predictor.tally)
        for _, future in self._requests:
            if not future.cancelled():
                future.set_result(answers.get(future))

    def _read(self, requests: Sequence[Request]) -> Queries | None:
        """Nothing if a row needs a typing rule or a warning, which would have to name its place in a request."""
        rows = list(chain.from_iterable(rows for rows, _ in requests))
        queries = self.predictor.read_parsed(rows)
        return None if queries is None or queries.warnings else queries

    def _answers_together(self) -> Answers:
        requests = self._requests
        queries = self._read(requests)
        if queries is None and len(requests) > 1:
            requests = [request for request in requests if self._read([request])]
            queries = self._read(requests)
        if queries is None:
            return {}
        limit = self._context.settings.max_response
        sizes = [len(rows) for rows, _ in requests]
        check_size(max(sizes) * self.predictor.row_text_bytes, limit)
        result = self.predictor.predict(queries)
        if any("row" in warning for warning in result.warnings):
            return {}
        lists = {name: column.to_json() for name, column in result.columns().items()}
        head = head_with_warnings(self.entry, result)
        answers = {}
        for (_, future), (start, end) in zip(requests, pairwise(accumulate(sizes, initial=0)), strict=True):
            text = encode(head | {name: entries[start:end] for name, entries in lists.items()})
            check_size(len(text), limit)
            answers[future] = [text]
        return answers
