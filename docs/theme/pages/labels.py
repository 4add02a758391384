"""Put a recorded plot's labels into the page's language. Its numbers and lines are not touched."""

import re
from html import escape, unescape

import yaml

from docs.theme.pages.context import Context

_TEXT = re.compile(r"(<text\b[^>]*>)([^<]+)(?=</text>)")


class Labels:
    def __init__(self, context: Context) -> None:
        self.table: dict[str, str] = {}
        if context.lang != "en":
            file = context.theme / f"plots.{context.lang}.yml"
            self.table = yaml.safe_load(file.read_text(encoding="utf-8"))

    def key(self, label: str) -> tuple[str, tuple[str, ...]] | None:
        """Find the first entry that fits, and what stands where it has `{}`."""
        for key in self.table:
            if found := re.fullmatch("(.+)".join(map(re.escape, key.split("{}"))), label):
                return key, found.groups()
        return None

    def translate(self, plot: str) -> str:
        """Take and return the source of matplotlib's SVG."""
        return _TEXT.sub(self._label, plot)

    def _label(self, text: re.Match[str]) -> str:
        found = self.key(unescape(text[2]))
        return text[1] + escape(self.table[found[0]].format(*found[1])) if found else text[0]
