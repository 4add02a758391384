"""Run MkDocs as it runs for a reader who has installed only what the site needs."""

import functools
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from bs4 import BeautifulSoup

ABSENT = ("torch", "triton", "numpy", "matplotlib", "psutil", "filelock", "jieba")
TOKEN = re.compile(r'<span class="(?:n|[op]|m\w)">([^<]*)</span>')
MKDOCS = [
    sys.executable,
    "-c",
    f"import sys; sys.modules.update(dict.fromkeys({ABSENT}));"
    "from mkdocs.__main__ import cli; cli()",
]


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "SITE_URL"}
    return inherited | {"NO_MKDOCS_2_WARNING": "1"} | variables


def build(root, folder, *options, **variables):
    return subprocess.run(
        [*MKDOCS, "build", "--site-dir", folder, *options],
        cwd=root,
        env=environment(**variables),
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )


@dataclass
class Built:
    folder: Path
    url: str
    log: str
    parsed: dict = field(default_factory=dict, repr=False)

    @functools.cached_property
    def pages(self):
        """Each page's address within the site: "", "zh/", "chapters/01_start/" and so on.

        The library's pages are long and all alike, so one operator's stand for the rest.
        """
        files = sorted(self.folder.rglob("index.html"))
        every = (f.relative_to(self.folder).as_posix().removesuffix("index.html") for f in files)
        return [page for page in every if not re.search(r"kernels/(?!add/)\w+/.", page)]

    def source(self, page):
        return (self.folder / page / "index.html").read_text("utf-8")

    def html(self, page):
        if page not in self.parsed:
            # Highlighting is most of a page's tags. No test looks at its names and signs.
            source = TOKEN.sub(r"\1", self.source(page))
            self.parsed[page] = BeautifulSoup(source, "html.parser")
        return self.parsed[page]

    def article(self, page):
        return self.html(page).article
