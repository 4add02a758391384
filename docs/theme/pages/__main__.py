"""Write the site as two plain MkDocs projects, OUT/en and OUT/zh, which need no hook to build.

Run it in the checkout. Build OUT/en/mkdocs.yml, then OUT/zh/mkdocs.yml into zh/ within that.
"""

import argparse
import logging
import logging.handlers
import os
import shutil
import sys
from pathlib import Path

import yaml

from docs.theme.pages.context import Context, PageError, log
from docs.theme.pages.site import Site


def write_project(root: Path, lang: str, url: str, folder: Path) -> None:
    site = Site(Context(root, lang, url))
    site.write(folder / "docs")
    shutil.copytree(site.context.theme / "overrides", folder / "overrides")
    config = {
        "INHERIT": str(root / ("mkdocs.yml" if lang == "en" else f"mkdocs.{lang}.yml")),
        "docs_dir": "docs",
        "site_dir": "site",
        "site_url": url,
        "hooks": [],
        "theme": {"custom_dir": "overrides"},
        "nav": site.navigation,
    }
    text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
    (folder / "mkdocs.yml").write_text(text, encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m docs.theme.pages", description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, help="a folder that does not exist yet")
    out, root = parser.parse_args().out, Path.cwd()
    if out.exists():
        parser.error(f"{out} exists. Remove it, or name another folder.")
    if not (root / "mkdocs.yml").is_file():
        parser.error(f"{root} has no mkdocs.yml. Run this in the checkout's top folder.")
    warnings = logging.handlers.BufferingHandler(sys.maxsize)
    log.addHandler(warnings)
    url = os.environ.get("SITE_URL", "").rstrip("/")
    try:
        write_project(root, "en", url and f"{url}/", out / "en")
        write_project(root, "zh", url and f"{url}/zh/", out / "zh")
    except PageError as error:
        log.warning(error)
    for warning in warnings.buffer:
        print(warning.getMessage(), file=sys.stderr)
    return int(bool(warnings.buffer))


if __name__ == "__main__":
    sys.exit(main())
