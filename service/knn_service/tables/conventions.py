"""What a table's cells cannot say for themselves, and its sender or its model has to."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Final, Self

RULES: Final = 2


@dataclass(frozen=True)
class Conventions:
    """How to read cells in any format. Sources carry the caller's, and a schema the model's.

    `rules` is the revision of the typing rules. A model is read for by those that it was fitted under, or a query
    would stop matching its rows. Under revision 1, 70% is 70, a marker such as NA is missing in every file and in no
    label or JSON body, padded text stays padded outside text files, and a workbook's times lie in 1899.
    """

    missing: tuple[str, ...] = ()  # further markers of a missing value
    day_first: bool | None = None
    rules: int = RULES

    @cached_property
    def sentinels(self) -> list[float]:
        """The markers that are numbers, such as -9999."""
        numbers = []
        for marker in self.missing:
            with suppress(ValueError):
                numbers.append(float(marker))
        return numbers

    def adding(self, said: Self | None) -> Self:
        """With what the caller said about one source."""
        if said is None:
            return self
        return type(self)(tuple(dict.fromkeys(self.missing + said.missing)), said.day_first, self.rules)
