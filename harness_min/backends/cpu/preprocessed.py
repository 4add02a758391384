"""The preprocessor's output, and which parts of it the user wrote."""

import bisect
import functools
import re
from dataclasses import dataclass
from pathlib import Path

from harness_min.backends.cpu.assembly import unescape
from harness_min.backends.outline import Token, directive, tokenize

# Flag 1 enters a file, and flag 3 marks it as the system's.
_MARKER = re.compile(r'^# (\d+) "(.*)"((?: \d)*)$', re.MULTILINE)


@dataclass(frozen=True)
class Preprocessed:
    text: str
    own_folders: tuple[str, ...]  # which hold the runner's headers

    @classmethod
    def read(cls, path: Path, own_folders: tuple[str, ...]) -> "Preprocessed":
        text = path.read_text(encoding="utf-8", errors="replace")
        return cls(re.sub(r"^#pragma (?!pack).*$", "", text, flags=re.MULTILINE), own_folders)

    @functools.cached_property
    def _markers(self) -> list[re.Match[str]]:
        return list(_MARKER.finditer(self.text))

    @functools.cached_property
    def tokens(self) -> list[Token]:
        """The tokens of the user's own files."""
        markers = self._markers
        system = {marker[2] for marker in markers if marker[3].startswith(" 1 3")}
        ends = [marker.start() for marker in markers[1:]] + [len(self.text)]
        return [
            token
            for marker, end in zip(markers, ends, strict=True)
            if marker[2] not in system and not unescape(marker[2]).startswith(self.own_folders)
            for token in tokenize(self.text, marker.end(), end)
            if directive(token) is None
        ]

    @functools.cached_property
    def files(self) -> set[str]:
        return {unescape(marker[2]) for marker in self._markers} - {"<launch>"}

    def place(self, position: int) -> tuple[str, int]:
        """Give the file and the line of an offset into the text."""
        marker = self._markers[bisect.bisect(self._markers, position, key=re.Match.start) - 1]
        return unescape(marker[2]), int(marker[1]) + self.text.count(
            "\n", marker.end(), position
        ) - 1
