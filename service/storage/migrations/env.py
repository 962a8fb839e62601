"""Alembic's entry point. `service.storage.migrate` supplies the connection, inside its transaction."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
