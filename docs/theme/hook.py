"""Lets `mkdocs build` and `mkdocs serve` give the whole site by themselves.

Before each build it runs the step in pages/, and after the English build it starts the Chinese one.
What a page says is decided in that step, never here.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

# The site builds without the package installed, since installing it would bring torch.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.livereload import LiveReloadServer
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files

from docs.theme import lexer
from docs.theme.pages.context import Context, PageError
from docs.theme.pages.site import Site

_WATCHED = (
    *("mkdocs.zh.yml", "docs/zh", "docs/theme"),
    *("notebooks", "exercises", "skills", "harness_min/data", "harness_min/kernels"),
)
_staging = tempfile.TemporaryDirectory(prefix="site-")  # removed when MkDocs exits
lexer.register()


def on_config(config: MkDocsConfig) -> None:
    python = {"name": "python", "lang": lexer.PythonWithCuda.aliases[0]}
    config.mdx_configs.setdefault("pymdownx.highlight", {})["extend_pygments_lang"] = [python]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root, lang = Path(config.config_file_path).parent, config.theme["language"]
    folder = Path(_staging.name, lang)
    try:
        site = Site(Context(root, lang, config.site_url or ""))
        written = site.write(folder)
    except PageError as error:
        raise PluginError(str(error)) from error
    config.nav = site.navigation
    for name in written:
        if source := files.get_file_from_path(name):
            files.remove(source)
        files.append(File(name, str(folder), config.site_dir, config.use_directory_urls))
    return files


@event_priority(-100)  # last: the two builds share the search plugin
def on_post_build(config: MkDocsConfig) -> None:
    if config.theme["language"] == "en":
        chinese = load_config(
            str(Path(config.config_file_path).with_name("mkdocs.zh.yml")),
            site_dir=str(Path(config.site_dir, "zh")),
            site_url=f"{config.site_url}zh/" if config.site_url else None,
            strict=config.strict,
        )
        build(chinese)


def on_serve(server: LiveReloadServer, config: MkDocsConfig, **_: Any) -> LiveReloadServer:
    for name in _WATCHED:
        if (path := Path(config.config_file_path).parent / name).exists():
            server.watch(str(path))
    return server
