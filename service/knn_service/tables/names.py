"""Column names: what they say about a column, and how they are compared and made distinct."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from knn_service.errors import Invalid, shorten
from knn_service.tables.table import MAX_FEATURES, Notice

MAX_COLUMNS = MAX_FEATURES + 100  # room for the label, ids and metadata

_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1|rownames")
_ENDS_IN_ID = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z0-9](?:Id|ID)$|[A-Z]Id$")
_LIST_ITEM = re.compile(r"(.*)\[\d+\]", re.DOTALL)
_POSTAL = re.compile(r"(?:^|[\W_]|[a-z](?=[A-Z]))(?i:zip|(?:zip|post|postal)[\W_]?code|zip5|postal|plz|fips)$")
_COUNTER = re.compile(
    r"(?i)#|no\.?|nr\.?|index|idx|level_0|obs|observation|case|seq|serial|(?:row|record)s?"
    r"|(?:s|sl|sr|serial|row|line|obs|case|record)[\W_]*(?:no|nr|num|number|index)\.?"
)
_MEASURE = re.compile(
    r"(?i)[tyz]|x|x?\d+|.*\[\d+\]"
    r"|(?:.*[\W_])?(?:time|second|minute|hour|day|week|month|quarter|year|period|step|epoch|cycle|round|rank|age)s?"
)


def is_index_name(name: str) -> bool:
    """Whether pandas or R give this name to a table's unnamed index."""
    return bool(_INDEX.fullmatch(name))


def is_identifier_name(name: str) -> bool:
    return is_index_name(name) or bool(_ENDS_IN_ID.search(name))


def is_postal_name(name: str) -> bool:
    return bool(_POSTAL.search(name))


def is_counter_name(name: str) -> bool:
    return bool(_COUNTER.fullmatch(name))


def is_measure_name(name: str) -> bool:
    """Whether a column of this name is a feature even where it runs 1, 2, 3: a time, an axis, or one without a name."""
    return bool(_MEASURE.fullmatch(name))


def list_name(name: str) -> str:
    """`v` for `v[3]`, and any other name as it is."""
    if not name.endswith("]"):
        return name
    item = _LIST_ITEM.fullmatch(name)
    return item[1] if item else name


def item_names(name: str, length: int) -> list[str]:
    check_width(length)
    return [f"{name}[{place}]" for place in range(length)]


def check_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise too_wide(count)


def too_wide(count: int) -> Invalid:
    return Invalid(f"The table has {count:,} columns, and a model takes at most {MAX_FEATURES:,} features; send fewer.")


def check_names(names: Sequence[str]) -> None:
    check_width(len(names))
    check_distinct(names)


def check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise repeated_name(next(name for name, count in Counter(names).items() if count > 1))


def repeated_name(name: str) -> Invalid:
    return Invalid(f"More than one column is named '{shorten(name)}'; give each a name of its own.")


def folded(name: str) -> str:
    """The form in which names are compared when case and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def filled_in(names: list[str]) -> list[str]:
    """Empty names as pandas fills them in. A table that it saved, read and saved again has its first choice already."""
    taken = set(names)
    suffixes: Counter[str] = Counter()
    return [name or _unused(f"Unnamed: {place}", taken, suffixes) for place, name in enumerate(names)]


def numbered(names: list[str]) -> list[str]:
    """A name that repeats becomes `name.1`, `name.2` and so on, as in pandas and R."""
    taken = set(names)
    if len(taken) == len(names):
        return names
    firsts = {name: place for place, name in reversed(list(enumerate(names)))}
    suffixes: Counter[str] = Counter()
    return [name if firsts[name] == place else _unused(name, taken, suffixes) for place, name in enumerate(names)]


def numbering_warnings(header: Sequence[str]) -> list[Notice]:
    repeats = [name for name, count in Counter(header).items() if name and count > 1]
    return [
        {"feature": name, "msg": f"More than one column is named '{shorten(name)}', so the later ones were numbered."}
        for name in repeats[:3]
    ]


def _unused(name: str, taken: set[str], suffixes: Counter[str]) -> str:
    candidate = name
    while candidate in taken:
        suffixes[name] += 1
        candidate = f"{name}.{suffixes[name]}"
    taken.add(candidate)
    return candidate
