"""The HTML report and the Markdown records, with hostile text in every field."""

import html
import re
import shutil
from html.parser import HTMLParser

import markdown

from harness_min import loop
from tests.loop.scripted import ScriptedJudge, kernel

HOSTILE = (
    "</pre></td><script>alert(1)</script><img src=x onerror=a> | cell \\| `code` ``` *em* _em_ "
    "[link](x) ![image](x) $notes {{ 7 }} &lt; \"'"
)
NOISE = "\x1b[2J\x1b]0;title\x07\ud800"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text_everywhere(root, play):
    said = "".join(f"{field}: {HOSTILE} {NOISE}\n" for field in ("IDEA", "PREDICTION", "LESSON"))
    code = f"# {HOSTILE}\n```\n<script>\n---\n"

    def reviewer(prompt, folder):
        return f"{HOSTILE}\n```\n<script>\n{NOISE}\nREVIEW: APPROVE"

    def planter(prompt, folder):
        (folder / "experiments/<script>|`x`").touch()

    planter.__name__ = HOSTILE
    play((kernel(5, code), said), (kernel(4, f'REASON = "race"\n{code}'), said), reviewer=reviewer)
    result = loop.optimize(root, planter, rounds=1, judge=ScriptedJudge())

    report = result.report.read_text()
    assert not {"script", "img"} & set(Page(report).tags) and Page(report).text.count(HOSTILE) > 10
    records = [*root.glob("experiments/*.md"), *root.glob("experiments/*/result.md")]
    texts = [file.read_text() for file in records]
    (pattern,) = loop.read_patterns(root)
    assert pattern.idea.startswith(HOSTILE) and pattern.file.parent == root / "learned-patterns"
    texts.append(pattern.file.read_text().split("\n---\n", 1)[1])
    for source in texts:
        page = Page(markdown.markdown(source, extensions=["tables", "fenced_code"]))
        assert not {"script", "img", "a", "em"} & set(page.tags) and HOSTILE in page.text
    rows = (root / "experiments/summary.md").read_text().splitlines()
    assert [row.count("|") for row in rows if row.startswith("|")] == [9] * 5
    assert not re.search("[\x1b\x07]", "".join([report, repr(result), *texts]))


def test_the_report_has_the_chart_the_diffs_and_the_reasons(play):
    result = play(5, 8, kernel(1, 'REASON = "race"'), 2)
    report = result.report.read_text()
    points = re.findall(r'<a xlink:href="#e(\d)">\s*<use [^>]*y="([\d.]+)"([^>]*)', report, re.S)
    assert [number for number, *_ in points] == ["1", "2", "3", "4"]
    assert ["fill: var(--good)" in style for *_, style in points] == [True, False, False, True]
    y = [float(height) for _, height, _ in points]
    assert y[3] < y[0] < y[1] < y[2]  # higher on the page
    assert "<del>-MS = 5\n</del><ins>+MS = 2\n</ins>" in report
    assert all(html.escape(e.reason) in report for e in result.experiments)


def test_a_laptops_chart_and_table_show_a_replays_recorded_timings(root, play, pristine, tmp_path):
    play(8, 5, kernel(4, 'REASON = "unsupported"'), kernel(1, 'REASON = "race"'))
    laptop = shutil.copytree(pristine, tmp_path / "laptop")
    result = loop.optimize(laptop, f"replay:{root}", judge=ScriptedJudge(name=None))
    report = result.report.read_text()
    painted = dict(re.findall(r'<dt><span class="(\w+)">(\w+)', report))
    assert painted == {
        "kept": "correct",
        "right": "untimed",
        "open": "not_judged",
        "wrong": "failed",
    }
    assert all(html.escape(loop.OUTCOMES[outcome]) in report for outcome in painted.values())
    assert "Recorded, not measured here" in report and "5 ms, 2.00x, on Scripted GPU" in report
    assert "Recorded ms" in repr(result) and not any(e.ms for e in result.experiments)
    assert "best kernel" not in report + repr(result)


def test_the_report_is_remade_on_request(root, cli):
    (root / "experiments/report.html").unlink()
    code, out, _ = cli("report", root)
    assert code == 0 and "No kernel has been promoted" in out
    assert "Nothing was timed" in (root / "experiments/report.html").read_text()
