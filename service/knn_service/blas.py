"""Keeping NumPy's matrix products on one thread."""

import threading
from contextlib import ContextDecorator, ExitStack

import numpy  # noqa: F401  # so that its BLAS is loaded when the pools are listed
from threadpoolctl import ThreadpoolController


class _OneBlasThread(ContextDecorator):
    """BLAS rounds differently with more threads, and they spin while they wait, which starves other requests.

    The limit is the whole process's, so it is lifted only when the last caller leaves.
    """

    def __init__(self) -> None:
        self._pools = ThreadpoolController().select(user_api="blas")
        self._limit = ExitStack()
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            self._callers += 1
            if self._callers == 1:
                self._limit.enter_context(self._pools.limit(limits=1))

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


one_blas_thread = _OneBlasThread()
