"""The client through which a process reaches Dask's scheduler."""

import threading

import distributed
from distributed import Client

from knn_service.errors import Invalid, shorten

CONNECT_SECONDS = 10


class Connection:
    """A client of the scheduler at `address`, made anew if it is lost. With no address, the program's own client."""

    def __init__(self, address: str | None = None) -> None:
        self.address = address
        self._lock = threading.Lock()
        self._is_wanted = True
        try:
            self._client = self._connect()
        except ValueError:
            raise Invalid(
                "There is no Dask cluster to use; start a dask.distributed.Client, or check its address."
            ) from None
        except OSError as error:
            raise Invalid(f"Dask's scheduler cannot be reached ({shorten(error, 200)}); check --dask.") from None

    def _connect(self) -> Client:
        if self.address is None:
            return distributed.default_client()
        return Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)

    @property
    def client(self) -> Client:
        with self._lock:
            if self._client.status == "closed":
                if not (self.address and self._is_wanted):
                    raise Invalid("The model's Dask client is closed; fit or load it again under a new one.")
                self._client = self._connect()
            return self._client

    def close(self) -> None:
        self._is_wanted = False
        if self.address:
            self._client.close(timeout=CONNECT_SECONDS)
