"""Warnings for places that hold only text."""

from knn_service.tables.table import Notice


def sentence_of(notice: Notice) -> str:
    """`(row 3, feature width) The value is missing, ...`"""
    place = ", ".join(f"{key} {notice.get(key)}" for key in ("row", "feature") if key in notice)
    return f"({place}) {notice['msg']}" if place else notice["msg"]
