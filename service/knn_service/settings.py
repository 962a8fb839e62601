"""How the server runs. Every field is a flag, such as `--api-key`, and a variable, such as `KNN_API_KEY`."""

import ipaddress
import re
from pathlib import Path
from typing import Self

from pydantic import ByteSize, DirectoryPath, Field, SecretStr, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from knn_service import machine


class ServerSettings(BaseSettings):
    """Serve exact k-nearest-neighbor models over HTTP."""

    model_config = SettingsConfigDict(env_prefix="KNN_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True)

    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="the port to listen on")
    database: str = Field("sqlite:///knn-models.db", description="a SQLite or PostgreSQL URL, or none for memory only")
    models: DirectoryPath | None = Field(None, description="a folder of exports to serve read-only, by their names")
    dask: str | None = Field(
        None, description="the address of the Dask scheduler for the sharded models in that folder"
    )
    workers: int = Field(1, ge=1, description="server processes; more than one needs a database")
    api_key: SecretStr | None = Field(None, description="a key that may do everything")
    read_key: SecretStr | None = Field(None, description="a key that may describe, predict and evaluate")
    keys_file: Path | None = Field(None, description="a TOML file of named keys, which is read again when it changes")
    no_auth: bool = Field(False, description="listen beyond loopback without a key")
    max_body: ByteSize = Field(ByteSize(1 << 30), gt=0, description="the largest request body, such as 64MB")
    max_response: ByteSize = Field(ByteSize(1 << 30), gt=0, description="the largest answer about rows, such as 64MB")
    max_memory: ByteSize = Field(
        default_factory=lambda: ByteSize(machine.memory_bytes() * 3 // 4),
        gt=0,
        description="memory for all workers together, such as 4GB; by default 75% of the container's or machine's",
    )
    text_encoder: str | None = Field(
        None, description="a sentence model in ONNX for text columns: a folder, or its name on Hugging Face"
    )
    max_queue: int = Field(256, ge=0, description="requests that may wait for a thread in each lane of a worker")
    root_path: str = Field("", description="the prefix under which a proxy serves this service, such as /knn")
    drain_seconds: int = Field(0, ge=0, le=3600, description="how long to keep taking requests after SIGTERM")
    log_predictions: bool = Field(False, description="log quick successful predictions and probes too")

    @property
    def has_keys(self) -> bool:
        return bool(self.api_key or self.read_key or self.keys_file)

    @property
    def is_read_only(self) -> bool:
        """With a folder of models and no word of a database, a write would have nowhere to last."""
        return self.models is not None and "database" not in self.model_fields_set

    @field_validator("api_key", "read_key")
    @classmethod
    def _usable_key(cls, key: SecretStr | None) -> SecretStr | None:
        """A key that is read from a file often ends in a line break, which no header can hold."""
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("a key travels in a header, so use printable ASCII only")
        return SecretStr(text) if text else None

    @field_validator("root_path")
    @classmethod
    def _usable_prefix(cls, prefix: str) -> str:
        if not re.fullmatch(r"(/[\w.~-]+)*/?", prefix, re.ASCII):
            raise ValueError("give a path that starts with a slash, such as /knn")
        return prefix.rstrip("/")

    @field_validator("database")
    @classmethod
    def _none_in_any_case(cls, database: str) -> str:
        return "none" if database.lower() == "none" else database

    @model_validator(mode="after")
    def _safe_together(self) -> Self:
        if not (self.has_keys or self.no_auth or is_loopback(self.host)):
            raise ValueError(f"listening on {self.host} would let anyone in; set --api-key, or pass --no-auth")
        if self.dask and not self.models:
            raise ValueError("--dask is for the sharded models of a folder; name that with --models")
        if self.workers > 1 and self.database == "none":
            raise ValueError("workers share models through the database; set --database, or use --workers 1")
        if self.api_key and self.api_key == self.read_key:
            raise ValueError("--read-key is the same as --api-key, so it could write; choose another")
        return self


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
