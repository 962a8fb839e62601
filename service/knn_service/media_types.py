"""The media types that are read and written, each under its usual name."""

JSON = "application/json"
JSON_LINES = "application/jsonl"
CSV = "text/csv"
TSV = "text/tab-separated-values"
PARQUET = "application/vnd.apache.parquet"
ARROW = "application/vnd.apache.arrow.file"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
NPY = "application/x-npy"
NPZ = "application/x-npz"

TEXT = "text/plain"
BINARY = "application/octet-stream"
FORM = "multipart/form-data"
EVENTS = "text/event-stream"
PROBLEM = "application/problem+json"


def essence(media_type: str | None) -> str:
    """Without parameters such as the charset, and in lower case."""
    return (media_type or "").partition(";")[0].strip().lower()
