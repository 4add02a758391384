"""What one build, in one language, knows."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

log = logging.getLogger("mkdocs.pages")  # under this name, a warning fails a strict build


class PageError(Exception):
    """A page asks for something that does not exist. No new recording would mend it."""


@dataclass
class Context:
    root: Path
    lang: str
    url: str  # of this language's site; empty if it is not known

    @property
    def theme(self) -> Path:
        return self.root / "docs" / "theme"

    @cached_property
    def words(self) -> dict[str, Any]:
        """The site's own wording in this language."""
        both = yaml.safe_load((self.theme / "words.yml").read_text(encoding="utf-8"))
        return {key: text[self.lang] for key, text in both.items()}

    def say(self, key: str, **values: object) -> str:
        return str(self.words[key]).format(**values)
