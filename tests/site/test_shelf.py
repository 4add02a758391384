"""The glossary, the sources, the paths and the reference, against the course and the code."""

import datetime
import re
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from docs.theme.hooks import shelf
from docs.theme.hooks.context import Context, PageError
from docs.theme.hooks.course import Course
from docs.theme.hooks.glossary import Glossary
from docs.theme.hooks.reference import Reference
from docs.theme.recording.notebooks import ROOT
from tests.compatibility.shown import api_calls

ENGLISH, CHINESE = Context(ROOT, "en", ""), Context(ROOT, "zh", "")
each_language = pytest.mark.parametrize("context", [ENGLISH, CHINESE], ids=["en", "zh"])


def marked(context, html):
    annotated = Glossary(context).annotate(html)
    assert re.sub("</?abbr[^>]*>", "", annotated) == html
    return [abbr.text for abbr in BeautifulSoup(annotated, "html.parser").find_all("abbr")]


@each_language
def test_the_glossary_has_120_distinct_terms_and_the_chapters_use_each(context):
    glossary = Glossary(context)
    forms = [form.lower() for term in glossary.terms for form in term.forms]
    assert len(glossary.terms) >= 120 and len(forms) == len(set(forms))
    used = set().union(*map(glossary.used_in, Course(context).chapters.values()))
    assert [term.forms[0] for term in glossary.terms if term not in used] == []


@pytest.mark.parametrize(
    ("context", "html", "expected"),
    [
        (
            ENGLISH,
            "<p>Warps, and a warp. A blocked bank\nconflict.</p>",
            ["Warps", "bank\nconflict"],
        ),
        (ENGLISH, '<p title="warp"><code>warp</code> <a href="x">warp</a> tl.warp</p>', []),
        (ENGLISH, '<div class="output"><div>warp</div> lane</div><p>sector</p>', ["sector"]),
        (ENGLISH, '<h2>Warp</h2><span class="arithmatex">warp</span><svg>warp</svg>', []),
        (CHINESE, "<p>线程块里的线程，线程束的SM上</p>", ["线程块", "线程", "线程束", "SM"]),
    ],
)
def test_only_a_terms_first_use_in_prose_gets_a_tooltip(context, html, expected):
    assert marked(context, html) == expected


@pytest.mark.parametrize(("lang", "meaning"), [("", "32 threads"), ("zh/", "32 个线程")])
def test_a_tooltip_opens_from_the_keyboard(site, tab, lang, meaning):
    from playwright.sync_api import expect

    tab.goto(f"{site.url}{lang}chapters/03_gpu/")
    tab.locator("abbr", has_text=re.compile("^(warps?|线程束)$")).focus()
    expect(tab.get_by_role("tooltip").filter(has_text=meaning)).to_be_visible()


def test_every_link_of_a_chapter_belongs_to_a_dated_source_and_each_source_is_cited():
    sources = [source for topic in shelf.read(ENGLISH, "sources") for source in topic["sources"]]
    links = set().union(*map(shelf.links, Course(ENGLISH).chapters.values()))
    assert sorted(link for link in links if not any(shelf.cites(link, s) for s in sources)) == []
    assert [s["name"] for s in sources if not any(shelf.cites(link, s) for link in links)] == []
    assert all(isinstance(source["checked"], datetime.date) for source in sources)


def test_the_two_week_path_reads_every_chapter_once():
    steps = shelf.read(ENGLISH, "paths")["two_weeks"]
    chapters = [chapter.number for chapter in Course(ENGLISH).chapters.values()]
    assert sorted(number for step in steps for number in step["read"]) == chapters


def test_a_path_asks_only_for_exercises_whose_chapter_it_has_read():
    for name, steps in shelf.read(ENGLISH, "paths").items():
        read = set()
        for step in steps:
            read |= set(step["read"])
            assert {int(exercise[:2]) for exercise in step["solve"]} <= read, name


def test_a_path_that_names_nothing_fails_the_build(tmp_path):
    (tmp_path / "docs/theme").mkdir(parents=True)
    (tmp_path / "docs/theme/paths.yml").write_text("short: [{read: [1], solve: [01_none]}]")
    with pytest.raises(PageError, match="01_none"):
        shelf.path(replace(ENGLISH, root=tmp_path), Course(ENGLISH), "short")


@pytest.mark.parametrize("lang", ["", "zh/"], ids=["en", "zh"])
def test_the_exercise_index_filters_by_level_time_and_hardware(site, tab, lang):
    exercises = Course(ENGLISH).exercises
    tab.goto(f"{site.url}{lang}exercises/")
    selects = tab.locator(".filters select")
    for index, choice in enumerate([{"index": 3}, {"value": "20"}, {"label": "CPU"}]):
        selects.nth(index).select_option(**choice)
    wanted = [e for e in exercises if (e.level, e.needs) == ("L3", "cpu") and e.minutes <= 20]
    shown = [link.get_attribute("href") for link in tab.locator("a.exercise:visible").all()]
    assert wanted and shown == [f"{exercise.name}/" for exercise in wanted]
    assert tab.locator("article h2:visible").count() == len({e.chapter for e in wanted})


def test_the_reference_shows_every_command_and_public_name(site):
    import typer

    import harness_min
    from harness_min.cli.main import app

    article = site.article("guide/reference/")
    headings = {heading.code.text.split()[0] for heading in article.select("h3")}
    assert {*typer.main.get_command(app).commands, *harness_min.__all__} - headings == {"cuda"}
    assert "--allow-library" in article.text and "torch_compile: bool = False" in article.text


def test_the_reference_is_translated_whole():
    reference = Reference(ENGLISH)
    reference.commands()
    for module, *names in api_calls((ROOT / "docs/en/guide/reference.md").read_text("utf-8")):
        reference.api(module, *names)
    translated, shown = set(shelf.read(CHINESE, "reference.zh")), reference.phrases - {""}
    assert {"lacks": shown - translated, "unused": translated - shown} == {
        "lacks": set(),
        "unused": set(),
    }
