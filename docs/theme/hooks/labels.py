"""Put a recorded plot's labels into the page's language. Its numbers and lines are not touched."""

import re

import yaml

from docs.theme.hooks.context import Context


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

    def __call__(self, label: str) -> str:
        found = self.key(label)
        return self.table[found[0]].format(*found[1]) if found else label
