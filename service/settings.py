"""How the server runs. Every field is a flag, such as `--api-key`, and a variable, such as `KNN_API_KEY`."""

from pydantic import ByteSize, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from service import machine


class Settings(BaseSettings):
    """Serve exact k-nearest-neighbor models over HTTP."""

    model_config = SettingsConfigDict(env_prefix="KNN_", frozen=True)

    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="the port to listen on")
    database: str = Field("sqlite:///knn-models.db", description="a SQLite or PostgreSQL URL, or none for memory only")
    workers: int = Field(1, ge=1, description="server processes; more than one needs a database")
    api_key: SecretStr | None = Field(None, description="a key that may do everything")
    read_key: SecretStr | None = Field(None, description="a key that may describe, predict and evaluate")
    no_auth: bool = Field(False, description="listen beyond loopback without a key")
    max_body: ByteSize = Field(ByteSize(1 << 30), gt=0, description="the largest request body, such as 64MB")
    max_memory: ByteSize = Field(
        default_factory=lambda: ByteSize(machine.memory_bytes() * 3 // 4),
        gt=0,
        description="memory for all workers together, such as 4GB; by default 75% of the container's or machine's",
    )
