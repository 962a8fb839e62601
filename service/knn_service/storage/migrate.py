"""Bringing a database to this release's format, once, however many processes start together."""

import threading
from pathlib import Path

import sqlalchemy as sa

from knn_service.errors import Invalid, shorten
from knn_service.storage.database import Database

FOLDER = Path(__file__).parent / "migrations"
REVISIONS = sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))
VERSION_TABLE = "knn_format"
_alembic_in_use = threading.Lock()  # its context is a module global


def migrate(database: Database) -> None:
    with database.reading() as connection:
        found = _revision(connection)
    if found is not None and found not in REVISIONS:
        raise Invalid(
            f"The database has format {shorten(found)} and this release reads up to {REVISIONS[-1]}, "
            "so it was left as it is; upgrade knn-service."
        )
    database.prepare(new=found is None)
    if found != REVISIONS[-1]:
        with _alembic_in_use, database.migrating() as connection:
            _upgrade(connection)


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE)))


def _upgrade(connection: sa.Connection) -> None:
    # Imported here because most starts have nothing to migrate, and Alembic is slow to load.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    settings.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(settings, "head")
