"""One JSON object a line, on standard error. No line holds row data, a query string or a key."""

import logging
import traceback
from datetime import UTC, datetime
from typing import Any

import orjson


class JsonFormatter(logging.Formatter):
    """Writes a record, with its `fields`, as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage().strip().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        error = record.exc_info and record.exc_info[1]
        if error:
            # An exception's own text often quotes the value that caused it.
            line |= {"error": type(error).__name__, "traceback": traceback.format_tb(error.__traceback__)}
        return orjson.dumps(line, option=orjson.OPT_UTC_Z).decode()


LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonFormatter}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "knn_service": {"level": "INFO"},
        "uvicorn": {"level": "INFO"},
        "python_multipart": {"level": "CRITICAL"},
    },
}
