"""The results page's section on workloads.json. Every figure here is made up."""

import json
import re

import markdown
import pytest
from bs4 import BeautifulSoup

from benchmarks.workloads.summary import summarise
from benchmarks.workloads.table import Target
from docs.theme.pages.context import Context
from docs.theme.pages.prose import Prose
from docs.theme.recording.notebooks import ROOT

HOSTILE = '<b>"x"</b> | *y*'


def entry(operator, times, targets, refused=()):
    shapes = [
        {"label": label, "sides": {"ours": {"ms": 1.0}, "cuBLAS": {"ms": ms}}}
        for label, ms in times.items()
    ]
    return {
        "operator": operator,
        "date": "2026-03-01",
        "versions": {"torch": "2.0", "triton": "3.0"},
        "backward": False,
        "refused": {side: {"reason": "wrong_values", "message": ""} for side in refused},
        "targets": [summarise(target, shapes, refused) for target in targets],
    }


def page(root, lang, *entries):
    (root / "docs").symlink_to(ROOT / "docs")
    (folder := root / "harness_min/data/results").mkdir(parents=True)
    (folder / "workloads.json").write_text(
        json.dumps({"gpu": "A card", "operators": entries, "pooled": []})
    )
    source = (ROOT / "docs" / lang / "guide/results.md").read_text(encoding="utf-8")
    (line,) = re.findall(r"^\{\{ workloads.*", source, re.MULTILINE)
    text = Prose(Context(root, lang, ""), None, "guide/results.md").expand(line)
    html = markdown.markdown(text, extensions=["tables", "pymdownx.blocks.html"])
    return BeautifulSoup(html, "html.parser")


def cells(soup):
    return [[cell.get_text() for cell in row.select("td")] for row in soup.select("tbody tr")]


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_the_table_and_the_plot_show_a_loss(tmp_path, lang):
    times = {"wide": 8.0, HOSTILE: 0.5}
    soup = page(tmp_path, lang, entry("linear", times, [Target(("cuBLAS",), 1.0, 0.9)]))
    assert cells(soup) == [["linear", "cuBLAS", "2", "2.000", "1.00", "0.500", "0.90", "✗"]]
    assert soup.h2.get_text().isascii() == (lang == "en")
    assert "A card, torch 2.0, Triton 3.0, 2026-03-01" in soup.get_text()
    texts = [text.get_text() for text in soup.select("figure svg text")]
    assert texts == ["wide", "8.00 cuBLAS", HOSTILE, "0.50 cuBLAS", "1×", "0.9×"]
    win, loss = ({key: float(bar[key]) for key in ("x", "width")} for bar in soup.select("rect"))
    assert loss["x"] + loss["width"] == pytest.approx(win["x"], abs=0.1)
    assert win["width"] == pytest.approx(3 * loss["width"], abs=0.3)


def test_a_refused_side_is_named_and_meets_no_target(tmp_path):
    target = Target(("cuBLAS", "Liger"), mean=1.0)
    entries = entry("a", {"one": 2.0}, [target], ["Liger"]), entry("b", {}, [target], ["ours"])
    soup = page(tmp_path, "en", *entries)
    assert [row[3:] for row in cells(soup)] == [
        ["2.000", "1.00", "2.000", "", ""],
        ["", "1.00", "", "", ""],
    ]
    assert "Liger: wrong_values" in soup.get_text() and "ours: wrong_values" in soup.get_text()
    assert not soup.select("svg")
