"""The texts that stand for a missing value."""

from itertools import product

_EXCEL_ERRORS = ["#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"]


def _in_any_case(*words: str) -> list[str]:
    return sorted({"".join(letters) for word in words for letters in product(*zip(word, word.upper(), strict=True))})


FIRST_RULES = _in_any_case("", "na", "n/a", "#n/a", "nan", "null", "?")
ANYWHERE = [*FIRST_RULES, *_EXCEL_ERRORS, r"\N", "<NA>"]
AMONG_NUMBERS = [*ANYWHERE, *_in_any_case("none"), ".", "-", "NaT"]
