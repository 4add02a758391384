"""Merge a chapter with its recording: once for its page, and once for downloading."""

import copy
import re
from html import escape
from pathlib import PurePosixPath

import nbformat
from nbformat import NotebookNode

from docs.theme.hooks import outputs
from docs.theme.hooks.context import Context
from docs.theme.hooks.course import Chapter, Course
from docs.theme.hooks.download import Portable
from docs.theme.hooks.labels import Labels
from docs.theme.hooks.prose import PLACEHOLDER, NotebookProse, Prose

LOCAL_SITE = "http://127.0.0.1:8000/"  # where `make serve` listens
_WRITEFILE = re.compile(r"%%writefile +(?:-a +)?([\w./-]+) *\n")
_LANGUAGES = {".py": "python", ".cu": "cuda", ".cuh": "cuda", ".json": "json", ".md": "markdown"}
_VERSIONS = {"torch": "torch", "triton": "Triton", "cuda": "CUDA", "hip": "ROCm"}
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def for_page(context: Context, prose: Prose, chapter: Chapter) -> NotebookNode:
    """The notebook that mkdocs-jupyter renders through notebook.md.j2."""
    notebook = _merged(context, chapter)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = prose.expand(cell.source)
            continue
        html = outputs.as_html(cell.outputs, cell.id)
        shown = {"language": "python", "file": "", "code": cell.source}
        if written := _WRITEFILE.match(cell.source):
            language = _LANGUAGES.get(PurePosixPath(written[1]).suffix, "text")
            shown = {"language": language, "file": written[1], "code": cell.source[written.end() :]}
            html = ""  # only "Writing name.py"
        elif chapter.run.state == "stale" and cell.execution_count is None:
            html = f'<div class="output output-absent">{context.say("cell_changed")}</div>'
        cell.metadata["shown"] = shown | {"outputs": context.fragments.keep(html) if html else ""}
        cell.outputs = []
    return notebook


def for_download(context: Context, course: Course, chapter: Chapter) -> NotebookNode:
    notebook = _merged(context, chapter)
    prose = NotebookProse(context, course, chapter.page, chapter)
    site = context.url or LOCAL_SITE + ("" if context.lang == "en" else f"{context.lang}/")
    portable = Portable(site, "chapters")
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = portable(prose.expand(cell.source))
    notes = [context.say("how_to_run"), _provenance(context, chapter), _warning(context, chapter)]
    if not context.url:
        notes.append(context.say("links_are_local"))
    quoted = "\n>\n".join(f"> {note}" for note in notes if note)
    notebook.cells.insert(1, nbformat.v4.new_markdown_cell(portable(quoted), id="how-to-run"))
    return notebook


def add_header(context: Context, chapter: Chapter, html: str) -> str:
    """Put the chapter's number above its title, and its recording and download below."""
    eyebrow = context.say("chapter", number=chapter.number)
    header = (
        '<aside class="recording" data-search-exclude="true">'
        f"<span>{escape(_provenance(context, chapter))}</span>"
        f'<a class="md-button download" href="{chapter.name}.ipynb" download>'
        f"{context.say('download')}</a></aside>"
    )
    if warning := _warning(context, chapter):
        header += banner(chapter.run.state, warning)
    html = html.replace("</h1>", f"</h1>{header}", 1)
    return html.replace("<h1", f'<h1 data-eyebrow="{eyebrow}"', 1)


def banner(state: str, text: str) -> str:
    html = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
    return f'<aside class="outdated" data-state="{state}" data-search-exclude="true">{html}</aside>'


def _merged(context: Context, chapter: Chapter) -> NotebookNode:
    cells, labels = copy.deepcopy(chapter.cells), Labels(context)
    for index, cell in enumerate(cells):
        cell.id, cell.metadata = f"cell{index}", {}
    code = [cell for cell in cells if cell.cell_type == "code"]
    for number, (cell, twin) in enumerate(zip(code, chapter.run.match(code), strict=True), 1):
        if twin is not None:
            cell.outputs = copy.deepcopy(twin.outputs)
            cell.execution_count = twin.execution_count or number
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/svg+xml" in data:
                    data["image/svg+xml"] = labels.translate(data["image/svg+xml"])
    metadata = {"kernelspec": _KERNEL, "language_info": {"name": "python"}}
    notebook: NotebookNode = nbformat.v4.new_notebook(cells=cells, metadata=metadata)
    return notebook


def _provenance(context: Context, chapter: Chapter) -> str:
    if chapter.run.state == "missing":
        return ""
    about = chapter.run.about
    versions = [
        f"{label} {version}"
        for name, label in _VERSIONS.items()
        if (version := about["versions"].get(name))
    ]
    listed = context.say("comma").join(versions)
    return context.say("recorded_on", gpu=about["gpu"], date=about["date"], versions=listed)


def _warning(context: Context, chapter: Chapter) -> str:
    if chapter.run.state == "fresh":
        return ""
    command = f"pytest --record notebooks/{chapter.name}.py"
    return context.say(chapter.run.state, command=command, placeholder=PLACEHOLDER)
