"""The wording of warnings."""

from knn_service.errors import shorten
from knn_service.tables.table import Notice


def about_column(name: str, message: str) -> Notice:
    return {"feature": name, "msg": f"Column '{shorten(name)}' {message}."}


def sentence_of(notice: Notice) -> str:
    """For places that hold only text: `(row 3, feature width) The value is missing, ...`"""
    place = ", ".join(f"{key} {notice.get(key)}" for key in ("row", "feature") if key in notice)
    return f"({place}) {notice['msg']}" if place else notice["msg"]
