"""The real site, in Chromium."""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from docs.theme.recording import notebooks

INSPECT = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const ids = all("[id]").map((e) => e.id).filter((id) => !id.startsWith("__"));
  const { scrollWidth, clientWidth } = document.documentElement;
  return [
    ...(scrollWidth > clientWidth ? [`${scrollWidth} px wide`] : []),
    ...ids.filter((id, i) => ids.indexOf(id) != i).map((id) => `two ids ${id}`),
    ...all(".arithmatex").filter((e) => !e.querySelector(".katex") ||
        e.querySelector("[mathcolor='#cc0000']")).map((e) => `bad formula ${e.textContent}`),
    ...all("article *").filter((e) => e instanceof HTMLUnknownElement)
        .map((e) => `text taken for a tag: <${e.localName}>`),
    ...all(".widget").filter((e) => !e.offsetHeight).map(() => "an empty widget"),
  ];
}"""
SCROLL = "(list, top) => list.scrollTo(0, top)"
searching = pytest.mark.parametrize("tab", [{"search": True}], indirect=True, ids=[""])


def test_every_page_works_on_a_phone_and_asks_nothing_of_a_third_party(site, new_tab):
    tab, trouble = new_tab(width=375), []
    for page in site.pages:
        tab.goto(site.url + page)
        tab.evaluate("document.querySelectorAll('details').forEach((box) => (box.open = true))")
        trouble += [f"{page}: {fault}" for fault in tab.evaluate(INSPECT) + tab.trouble]
        tab.trouble.clear()
    tab.close()
    assert len(site.pages) > 2 and not trouble, "\n".join(trouble)


@searching
@pytest.mark.parametrize(
    ("lang", "terms"),
    [
        ("", {"allclose": "01_start", "arithmetic intensity": "03_gpu", "threadIdx": "01_start"}),
        ("zh/", {"算术强度": "03_gpu", "线程束": "03_gpu", "智能体": "02_agents", "GB": "03_gpu"}),
    ],
    ids=["en", "zh"],
)
def test_search_finds_the_chapter(site, tab, lang, terms):
    tab.goto(site.url + lang)
    for term, chapter in terms.items():
        box = tab.locator(".md-search__input")
        box.fill(term)
        box.press("End")  # the theme listens for keys
        hit = f".md-search-result__link[href^='{site.url}{lang}chapters/{chapter}/']"
        start = re.compile(f"^{term[:2]}", re.IGNORECASE)
        found = tab.locator(f"{hit} mark", has_text=start).first
        for turn in range(100):  # the theme adds results each time the reader reaches their end
            if found.count():
                break
            tab.locator(".md-search__scrollwrap").evaluate(SCROLL, turn % 2 * 1e6)
            tab.wait_for_timeout(200)
        expect(found).to_be_attached()


@pytest.mark.parametrize("page", ["", "chapters/03_gpu/", "exercises/"])
def test_the_language_switch_keeps_the_page(site, tab, page):
    tab.goto(site.url + page)
    for name, lang, folder in (("中文", "zh", "zh/"), ("English", "en", "")):
        tab.locator(".md-header").get_by_role("link", name=name).click()
        expect(tab).to_have_url(site.url + folder + page)
        expect(tab.locator("html")).to_have_attribute("lang", lang)


@pytest.mark.parametrize("tab", [{"color_scheme": "dark"}], indirect=True)
def test_the_theme_follows_the_system_until_chosen_and_is_kept_across_languages(site, tab):
    tab.goto(site.url)
    expect(tab.locator("body")).to_have_css("background-color", "rgb(20, 24, 31)")
    tab.get_by_title("Switch to the light theme").click()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    tab.goto(site.url + "zh/")
    expect(tab.get_by_title("切换到深色主题")).to_be_visible()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.parametrize("lang", ["", "zh/"], ids=["en", "zh"])
def test_the_landing_page_makes_its_case_in_one_screen(site, tab, lang):
    tab.goto(site.url + lang)
    tab.add_style_tag(content=".outdated { display: none }")  # a stale recording fails no test
    for part in (".pitch", ".showcase", ".readers pre"):
        expect(tab.locator(part)).to_be_in_viewport(ratio=1, timeout=5000)


def test_the_button_downloads_the_notebook_in_this_language(site, tab):
    tab.goto(site.url + "zh/chapters/01_start/")
    with tab.expect_download() as started:
        tab.get_by_role("link", name="下载 notebook").click()
    assert started.value.suggested_filename == "01_start.ipynb"
    source = notebooks.read(notebooks.ROOT / "notebooks/01_start.py")
    english, chinese = (cell.source.splitlines()[0] for cell in source.cells[:2])
    text = "\n".join(cell.source for cell in nbformat.read(started.value.path(), 4).cells)
    assert chinese in text and english not in text


@pytest.mark.parametrize("lang", ["", "zh/"], ids=["en", "zh"])
def test_the_roofline_answers_each_slider(site, tab, lang):
    tab.goto(f"{site.url}{lang}chapters/03_gpu/")
    widget = tab.locator("[data-widget=roofline]")
    sliders = widget.get_by_role("slider").all()
    assert sliders
    for slider in sliders:
        text, drawing = widget.inner_text(), widget.locator("svg").first.inner_html()
        slider.press("End")
        assert widget.inner_text() != text and "NaN" not in widget.inner_html()
        assert widget.locator("svg").first.inner_html() != drawing
