"""Alembic's entry point. `knn_service.storage.migrate` supplies the connection, inside its transaction."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
