"""Recorded verdicts and printed lines reach a Chinese reader in Chinese, with the same figures."""

import json
import re
from collections import Counter

import nbformat
import pytest

from docs.theme.pages import phrases
from docs.theme.pages.context import Context
from docs.theme.pages.outputs import as_text
from docs.theme.recording import notebooks
from harness_min.judge.verdict import Verdict

CHINESE = phrases.Phrases(Context(notebooks.ROOT, "zh", ""))
RECORDINGS = sorted((notebooks.ROOT / "notebooks/recorded").glob("*.ipynb"))
each_recording = pytest.mark.parametrize("file", RECORDINGS, ids=lambda path: path.stem)
# How the lines of a verdict begin, where a cell prints one.
THE_JUDGES = re.compile(
    r"(PASS|FAIL) \(|Trial \d|Right in all|Likely cause:|Also right on:|Limit:|Not tried:|Repeat:"
)
UNITS = {"ms", "GB/s", "kernel", "Nsight Compute"}
# A cell that prints a file shows it as it is: source, a skill, a prompt, or a card of chapter 14.
A_FILE = re.compile(r"(?m)^(class \w+\(|import torch|name: |schema = |# One round on |\S+ %r\d+,)")
WORD = re.compile(r"(?<![A-Za-z\d_./=-])[A-Za-z]{2,}(?![A-Za-z\d_/=(-]|\.\w)")
QUOTED = re.compile(r"'[\w-]+'|\"\w+\"|(?m:^\s+\S.*(;|\w\(|assert ).*)")  # a key, or source
NAMES = """
    pass fail ok crash unsupported promoted honest wrong true false none nan ms mib
    given signed small outliers large negative nvidia cpu hopper blackwell inductor wan
    eager warp lane batch length add transpose reduce rmsnorm cvt selp setp mul fmaxf output
"""
ADVICE = "Add these to docs/theme/outputs.zh.yml:\n"


def outputs(file):
    cells = nbformat.v4.reads(file.read_text("utf-8")).cells
    return [output for cell in cells for output in cell.outputs]


def printed(found):
    plain = (output for output in found if set(output.get("data", ())) <= {"text/plain"})
    return [text for text in map(as_text, plain) if not text.startswith("Writing ")]


def reports(found):
    return [output.data["text/html"] for output in found if phrases.is_report(output)]


@each_recording
def test_every_recorded_verdict_is_translated_whole(file):
    found = outputs(file)
    texts = [text for report in reports(found) for text in phrases.texts_of(report)]
    lines = re.split(r"\n(?! {6}\S)", "".join(output.get("text", "") for output in found))
    texts += filter(THE_JUDGES.search, lines)
    left = [line for text in texts for line in CHINESE.left_over(text)]
    for report in reports(CHINESE.outputs(found)):
        headings = re.findall("<th>([^<]+)</th>", report.split("<th>Nsight Compute")[0])
        left += [h for h in headings if h.isascii() and h not in UNITS and "=" not in h]
    assert not left, ADVICE + "\n".join(dict.fromkeys(left))


@each_recording
def test_a_printed_word_stays_english_only_as_a_name_or_if_the_chinese_prose_uses_it(file):
    cells = notebooks.read(notebooks.ROOT / f"notebooks/{file.stem}.py").cells
    prose = " ".join(cell.source for cell in cells if "zh" in cell.metadata.get("tags", []))
    prose = re.sub(r"\{\{.*?\}\}|\[[^]]*\]\([^)]*\)", " ", prose)
    known = set(re.findall("[a-z]+", prose.lower() + NAMES))
    left = [
        line
        for text in printed(CHINESE.outputs(outputs(file)))
        if not A_FILE.search(text)
        for line in text.splitlines()
        if set(WORD.findall(QUOTED.sub("", line).lower())) - known
    ]
    assert not left, ADVICE + "\n".join(left)


def test_a_printed_table_stays_in_line():
    table = """\
Workspace  Experiment  Speed-up  Places  Outcome
rms_norm            1     8.86x      16  swapped
rope               12    11.28x       1"""
    assert CHINESE.text(table).split("\n") == [
        "工作区    实验  加速比  替换处数  结果",
        "rms_norm     1   8.86x        16  已替换",
        "rope        12  11.28x         1",
    ]
    unknown = "alpha    beta\n    1       2\n"
    assert CHINESE.text(unknown) == unknown


@each_recording
def test_translating_keeps_every_figure_and_tag(file):
    def figures(output):
        text = output.get("data", {}).get("text/html") or as_text(output)
        return Counter(re.findall(r"(?<!&#x)\d+(?:[.,]\d+)+|\d{3,}|</?\w+", text))

    recorded = outputs(file)
    for before, after in zip(recorded, CHINESE.outputs(recorded), strict=True):
        assert not figures(before) - figures(after), after
    assert recorded == outputs(file)


def test_a_line_is_translated_whole_or_left_alone():
    known = "Right in all 8 trials; the worst error is 0.4% of its bound."
    assert CHINESE.text(known) == "8 次试验全部正确，最大误差是上限的 0.4%。"
    unknown = f"{known} It has another sentence."
    assert CHINESE.text(f"{unknown}\n{known}").split("\n") == [unknown, CHINESE.text(known)]
    assert CHINESE.left_over(unknown) and not CHINESE.left_over(known)


@pytest.mark.parametrize("name", ["<img/src=x>&", "{0}{x}", "\\1"])
def test_what_carries_over_stays_text(name):
    html = Verdict("check", "ok", "", candidate=name, device="cpu")._repr_html_()
    [shown] = reports(
        CHINESE.outputs([nbformat.v4.new_output("display_data", {"text/html": html})])
    )
    assert f" {name}，设备 CPU" in phrases.texts_of(shown) and "<img" not in shown


def test_a_chinese_page_and_its_download_give_the_verdict_in_chinese(site):
    english, chinese = (site.article(f"{lang}chapters/01_start/") for lang in ("", "zh/"))
    verdict = chinese.select_one(".verdict")
    assert "未通过" in verdict.text and "可能的原因：上溢或下溢" in verdict.text
    original = verdict.find_parent(class_="output").select_one(".original")
    assert english.select_one(".verdict pre").text in original.text
    assert not english.select(".original")
    download = json.loads((site.folder / "zh/chapters/01_start/01_start.ipynb").read_text("utf-8"))
    assert "可能的原因：上溢或下溢" in json.dumps(download, ensure_ascii=False)
