"""The names that a page's `{{ }}` expressions can use, and what happens when one fails."""

import base64
import itertools
import json
import textwrap
from html import escape
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from docs.theme.pages import bars, expressions, real_runs, replay, shelf, svg, tables, workloads
from docs.theme.pages.context import Context, PageError, log
from docs.theme.pages.course import Chapter, Course
from docs.theme.pages.expressions import Block, defined
from docs.theme.pages.glossary import Glossary
from docs.theme.pages.library import Library
from docs.theme.pages.reference import Reference
from docs.theme.pages.text import element, fenced, raw
from harness_min.course.listing import find_lines

PLACEHOLDER = "⟦?⟧"  # plain text, so that it also works in a heading or a formula


class Prose:
    """Expands one page's expressions."""

    def __init__(
        self, context: Context, course: Course, page: str, chapter: Chapter | None = None
    ) -> None:
        self.context, self.course, self.page, self.chapter = context, course, page, chapter
        self.outdated: dict[str, Chapter] = {}  # those it quotes that have no fresh recording
        self.widgets: set[str] = set()  # those whose scripts it needs
        self._lenient = False
        self._drawings = itertools.count()
        self._names: dict[str, Any] = {
            "answers": self.answers,
            "api": lambda module, *names: Reference(context).api(module, *names),
            "bandwidths": lambda verdict, roofs: bars.bandwidths(context, verdict, roofs),
            "commands": lambda: Reference(context).commands(),
            "course_map": self.course_map,
            "excerpt": self.excerpt,
            "exercises": self.exercises,
            "figure": self.figure,
            "grader": self.grader,
            "glossary": lambda: Glossary(context).tables(course),
            "library": lambda: Library(context, self.result("library")),
            "path": lambda name: shelf.path(context, course, name),
            "quoted": real_runs.quoted,
            "real_figures": lambda name: real_runs.figures(context, self.result("real_runs")[name]),
            "real_round": lambda run, number: real_runs.one_round(context, run, number),
            "real_runs": lambda name: real_runs.study(context, name, page),
            "reasons": lambda: tables.reasons(context),
            "recorded": self.recorded,
            "replay": lambda name: replay.steps(context, name),
            "result": self.result,
            "sources": lambda: shelf.sources(context, course),
            "table": tables.table,
            "widget": self.widget,
            "whole_model": self.whole_model,
            "workloads": self.workloads,
        } | (chapter.run.names if chapter else {})

    def expand(self, markdown: str) -> str:
        return expressions.substitute(markdown, self._value)

    def _value(self, expression: str) -> str:
        self._lenient = bool(self.chapter and self.chapter.run.state != "fresh")
        try:
            return expressions.evaluate(expression, self._names)
        except (PageError, jinja2.TemplateSyntaxError) as error:
            self.complain(expression, error)
        except Exception as error:  # an old recording's value may be absent, or of another shape
            if not self._lenient:
                self.complain(expression, error)
        return PLACEHOLDER

    def complain(self, expression: str, error: Exception) -> None:
        where = f"notebooks/{self.chapter.name}.py" if self.chapter else self.page
        short = textwrap.shorten(expression, 100)
        log.warning(f"{where} ({self.context.lang}): {{{{ {short} }}}}: {error}")

    def recorded(self, name: str) -> dict[str, Any]:
        if name not in self.course.chapters:
            raise PageError(f"there is no notebooks/{name}.py")
        chapter = self.course.chapters[name]
        if chapter.run.state != "fresh":
            self._lenient = True
            self.outdated[name] = chapter
        return chapter.run.names

    def result(self, name: str) -> Any:
        file = f"harness_min/data/results/{name}.json"
        try:
            return json.loads((self.context.root / file).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError) as error:
            cause = error if isinstance(error, ValueError) else "there is no such file"
            raise PageError(f"{file}: {cause}") from error

    def whole_model(self, part: str) -> Any:
        """One part of whole_model.json."""
        for row in self.result("whole_model")["parts"]:
            if row["part"] == part:
                return row
        raise PageError(f"whole_model.json has no part {part!r}.")

    def workloads(self) -> Block:
        """The whole section, with its heading."""
        return workloads.section(self.context, self.result("workloads"))

    def excerpt(self, file: str, first: str, last: str) -> Block:
        """Quote a library file in prose, so that the page follows the file as it changes."""
        path = self.context.root / "harness_min" / "kernels" / file
        found = path.is_file() and find_lines(path.read_text(encoding="utf-8"), first, last)
        if not found:
            raise PageError(f"the library's {file} has no lines from {first!r} to {last!r}")
        return Block(fenced(textwrap.dedent(found[0]), "python", file))

    def exercises(self) -> Block:
        listed = self.course.exercises
        if self.chapter:
            listed = self.course.exercises_by_chapter().get(self.chapter.number, [])
        return tables.exercises(self.context, listed, self.page)

    def course_map(self) -> Block:
        parts = shelf.course_map(self.context, self.course, self.page)
        return Block(f"{self.widget('progress')}\n\n{parts}")

    def grader(self, name: str) -> Block:
        """An exercise's editor, with the button that runs its checks in the page."""
        exercise = next((e for e in self.course.exercises if e.name == name and e.page), None)
        if not exercise:
            raise PageError(f"there is no exercise {name} with `page = true`")
        if not (runtime := self.course.runtime):
            return Block(self.context.say("no_runtime"))
        self.widgets.add("accesses")
        starter = exercise.starter.read_text(encoding="utf-8-sig")
        scripts = {part: runtime.address(f"{part}.js") for part in ("editor", "worker")}
        # The judge writes in English, so other languages get the gist of its verdict.
        reasons = {} if self.context.lang == "en" else tables.reason_meanings(self.context)
        return self.widget(
            "grader",
            name=name,
            starter=starter,
            reasons=reasons,
            **scripts,
            **runtime.needs(exercise),
        )

    def answers(self) -> Block:
        """The buttons that save and load all the answers."""
        if not (runtime := self.course.runtime):
            return Block("")
        names = [exercise.name for exercise in self.course.exercises]
        return self.widget("all_answers", names=names, zip=runtime.address("zip.js"))

    def figure(self, name: str, caption: str) -> Block:
        drawing = svg.figure(self.context.theme / "figures" / f"{name}.svg", self.context.lang)
        caption = " ".join(self.expand(defined(caption)).split())
        picture = raw("div", svg.inline(drawing, f"figure{next(self._drawings)}-"))
        inside = f"{picture}\n\n/// html | figcaption\n    markdown: inline\n{caption}\n///"
        return Block(element(f'figure.drawing[data-figure="{name}"]', inside))

    def widget(self, name: str, /, **options: Any) -> Block:
        if not (self.context.theme / "widgets" / f"{name}.js").is_file():
            raise PageError(f"there is no widget docs/theme/widgets/{name}.js")
        self.widgets.add(name)
        html = (
            f'<script type="application/json">{htmlsafe_json_dumps(defined(options))}</script>'
            f"<noscript>{self.context.say('needs_script')}</noscript>"
        )
        return Block(raw(f'section.widget[data-widget="{name}"][data-search-exclude="true"]', html))


class NotebookProse(Prose):
    """The same for a downloaded notebook, which has neither the site's files nor its scripts."""

    def complain(self, expression: str, error: Exception) -> None:
        """The page has said it already."""

    def figure(self, name: str, caption: str) -> Block:
        drawing = svg.figure(self.context.theme / "figures" / f"{name}.svg", self.context.lang)
        data = base64.b64encode(svg.standalone(drawing).encode()).decode()
        label = escape(" ".join(drawing.findtext("title", name).split()))
        image = f'<img alt="{label}" width="640" src="data:image/svg+xml;base64,{data}">'
        return Block(f"{image}\n\n{self.expand(defined(caption))}")

    def widget(self, name: str, /, **options: Any) -> Block:
        return Block(self.context.say("widget_is_online", link=self.page.rpartition("/")[2]))
