"""Turn the runtime's place numbers into the user's files and lines."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_min.backends.source import Origin, Place, Source


@dataclass(frozen=True)
class Places:
    origin: Origin
    table: Sequence[tuple[str, int]]

    def __getitem__(self, number: int) -> Place:
        return self.origin.place(*(self.table[number] if number >= 0 else (Source.NAME, 1)))
