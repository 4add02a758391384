"""The skills as pages of the site."""

import pytest

from docs.theme.pages.context import Context
from docs.theme.pages.skills import INDEX, Skills
from harness_min import skills
from harness_min.course.catalog import ROOT


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_every_skill_is_a_listed_page_with_its_code_unchanged(lang):
    site = Skills(Context(ROOT, lang, ""))
    pages, (index, *groups) = site.pages(), site.navigation()
    listed = [page for group in groups for members in group.values() for page in members]
    assert sorted([index, *listed]) == sorted(pages) and len(listed) == len(skills.shipped())
    for skill in skills.shipped():
        page = pages[f"skills/{skill.name}.md"]
        assert all(block in page for block in skill.code() + skill.code("bash"))
        assert "<!--" not in page and f"]({skill.name}.md)" in pages[INDEX]
        assert page.split("\n\n")[1].isascii() == (lang == "en")
    assert "[`tier5-amd`](tier5-amd.md)" in pages["skills/gemm.md"]


def test_a_skill_with_no_chinese_introduction_is_reported(tmp_path, caplog):
    (tmp_path / "skills/new").mkdir(parents=True)
    head = "name: new\ndescription: Use it.\nmetadata:\n  group: tier"
    (tmp_path / "skills/new/SKILL.md").write_text(f"---\n{head}\n---\n# New\n")
    assert Skills(Context(tmp_path, "zh", "")).pages() == {}
    assert "skills.zh.yml does not introduce new" in caplog.text
