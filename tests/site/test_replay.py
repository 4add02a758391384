"""A tuning history as tabs, mostly on a made-up history."""

import json
import shutil

import markdown
import pytest
from bs4 import BeautifulSoup

from docs.theme.pages import replay
from docs.theme.pages.context import Context, PageError
from docs.theme.recording.notebooks import ROOT
from harness_min import Verdict, loop

EXTENSIONS = [f"pymdownx.{name}" for name in ("blocks.details", "details", "superfences", "tabbed")]
MARKUP = "<b>*not* [markup](x)</b>"


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / replay.HISTORIES / "trial").mkdir(parents=True)
    (theme := tmp_path / "docs/theme").mkdir(parents=True)
    shutil.copy(ROOT / "docs/theme/words.yml", theme)
    (theme / "histories.zh.yml").write_text("trial: [{idea: a, prediction: b}]")
    passed = {"status": "pass", "candidate_ms": 2.0, "speedup": 1.5}
    failed = {"status": "fail", "reason": "race", "message": MARKUP}
    steps = [
        {"file": "a.py", "outcome": "promoted", "gain": 0.5, "verdict": passed},
        {"file": "b.py", "outcome": "failed", "gain": None, "verdict": failed},
    ]
    for number, step in enumerate(steps):
        (folder / step["file"]).write_text("pass\n" * 20 + f"x = {number}\n")
        step |= {"idea": MARKUP, "prediction": "Faster."}
    stamp = {"gpu": "a made-up GPU", "date": "today", "versions": {"torch": "t", "triton": "t"}}
    (folder / "history.json").write_text(json.dumps(stamp | {"steps": steps}))
    return tmp_path


def test_each_step_has_its_words_as_text_and_its_result_and_change_folded(root):
    text = str(replay.steps(Context(root, "en", ""), "trial"))
    page = BeautifulSoup(markdown.markdown(text, extensions=EXTENSIONS), "html.parser")
    (result, file), (refusal, change) = (
        t.select("details") for t in page.select(".tabbed-content")
    )
    assert (
        "2.000 ms" in result.text
        and "50" not in result.text.replace("1.50", "")
        and file.text.count("pass") == 20
    )
    assert MARKUP in refusal.text and "-x = 0\n+x = 1" in change.text
    assert page.text.count(MARKUP) == 3 and not page.select("b, a, em, details[open]")


def test_each_gain_names_the_step_that_it_is_over_and_the_noise_that_the_loop_saw(site):
    steps = json.loads((ROOT / replay.HISTORIES / "flash_attention/history.json").read_text())[
        "steps"
    ]
    files = [step["file"] for step in steps]
    results = [
        box.text for box in site.article("guide/replay/").select(".tabbed-block > .question")
    ]
    assert "%" not in results[0].partition("no gain")[0] and "no gain" in results[0]
    for step, result in list(zip(steps, results, strict=True))[2:]:
        verdict = Verdict.from_dict(step["verdict"])
        _, gain, noise = loop.compare(verdict.side("candidate"), rival := verdict.side("rival"))
        assert f"over step {files.index(rival.name) + 1}, the best so far, is {gain:+.2%}" in result
        assert f"The noise is {noise:.2%}" in result


def test_the_search_finds_a_replays_ideas_and_not_its_code(site):
    index = json.loads((site.folder / "search/search_index.json").read_text("utf-8"))
    text = " ".join(
        doc["text"] for doc in index["docs"] if doc["location"].startswith("guide/replay")
    )
    assert "threadIdx" in site.article("guide/replay/").text
    assert "warpgroups" in text and "threadIdx" not in text


@pytest.mark.parametrize(
    ("lang", "name", "words"), [("zh", "trial", "does not translate"), ("en", "other", "is no")]
)
def test_a_missing_history_or_translation_is_named(root, lang, name, words):
    with pytest.raises(PageError, match=words):
        replay.steps(Context(root, lang, ""), name)
