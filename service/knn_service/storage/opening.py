"""From `--database` to a database that is ready for use. No message repeats the URL, which can hold a password."""

import sqlalchemy as sa

from knn_service.errors import Invalid, Unavailable
from knn_service.storage.database import Database, DatabaseAway
from knn_service.storage.migrate import migrate
from knn_service.storage.postgres import Postgres
from knn_service.storage.sqlite import Sqlite

_KINDS: dict[str, type[Sqlite | Postgres]] = {
    "sqlite": Sqlite,
    "postgres": Postgres,
    "postgresql": Postgres,
    "postgresql+psycopg": Postgres,
}


def open_database(text: str) -> Database:
    database = _database_at(text)
    try:
        migrate(database)
    except BaseException as error:
        database.engine.dispose()
        if isinstance(error, DatabaseAway):
            raise Unavailable(f"The database cannot be opened ({error.cause}); check --database.") from None
        raise
    return database


def _database_at(text: str) -> Database:
    try:
        return _KINDS[text[: text.index("://")]](text)
    except Invalid:
        raise
    except (sa.exc.ArgumentError, ValueError, KeyError):
        raise Invalid("--database takes sqlite:///PATH, postgresql://USER:PASSWORD@HOST/NAME or none.") from None
