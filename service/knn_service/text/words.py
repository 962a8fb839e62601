"""The words of a text, in any script."""

import re
import unicodedata
from functools import cache

from knn_service.text.terms import MAX_CHARACTERS

FIRST_IDEOGRAPH = 0x2E80  # from here on, scripts have words of one or two characters, and mostly no spaces
_IDEOGRAPHS = re.compile("([\u2e80-\U0010ffff]+)")


@cache
def _separators() -> dict[int, str]:
    """Not `\\W`, which would cut Hindi and Thai words at their vowel signs. Soft hyphens and joiners vanish."""
    kinds = ((point, unicodedata.category(chr(point))) for point in range(0x10000))
    return {
        point: "" if kind == "Cf" else " " for point, kind in kinds if kind[0] in "PZ" or kind in ("Cc", "Cf", "Cs")
    }


def words_of(text: str | None) -> list[str]:
    """In lower case, without punctuation."""
    if not text:
        return []
    folded = unicodedata.normalize("NFKC", text[:MAX_CHARACTERS])[:MAX_CHARACTERS].casefold()
    return folded.translate(_separators()).split()


def nameable_words(text: str | None) -> list[str]:
    """`words_of`, with a run of ideographs as its pairs of characters, since nothing marks the words in it."""
    found = []
    for word in words_of(text):
        for place, run in enumerate([word] if word.isascii() else _IDEOGRAPHS.split(word)):
            found += [run[start : start + 2] for start in range(max(1, len(run) - 1))] if place % 2 else [run]
    return list(filter(None, dict.fromkeys(found)))
