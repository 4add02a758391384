"""What `validate` and `skills check` say of a skill's form."""

import pytest
from typer.testing import CliRunner

from harness_min import skills
from harness_min.cli.skills import app


def write(root, name="good", head="description: Use it.", body="# Good\n", folder=None):
    (path := root / (folder or name)).mkdir()
    (path / "SKILL.md").write_text(f"---\nname: {name}\n{head}\n---\n{body}", encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("parts", "says"),
    [
        ({}, None),
        ({"name": "tier5-amd"}, None),
        ({"name": "算子"}, None),
        ({"name": "a" * 64}, None),
        ({"head": f"description: {'a' * 1024}"}, None),
        ({"head": "description: x\nlicense: MIT\nmetadata:\n  date: 2026-01-01"}, None),
        ({"name": "a" * 65}, "64 character"),
        ({"head": f"description: {'a' * 1025}"}, "1024 character"),
        ({"head": f"description: x\ncompatibility: {'a' * 501}"}, "500 character"),
        ({"head": "description: x\ncompatibility:\n  - a"}, "must be a string"),
        ({"head": "description: x\ncategory: gpu"}, "category"),
        ({"head": "license: MIT"}, "no description"),
        ({"folder": "other"}, "must match skill name"),
        ({"name": "Up"}, "lowercase"),
        *(({"name": name}, "hyphen") for name in ("a--b", "a-", "-a", "a_b", "a b")),
    ],
)
def test_each_rule_of_the_format_is_named(tmp_path, parts, says):
    faults = skills.validate(write(tmp_path, **parts))
    assert bool(faults) == bool(says)
    assert not says or says in faults[0]


def test_a_skill_saved_on_windows_is_valid(tmp_path):
    file = write(tmp_path) / "SKILL.md"
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert skills.validate(file.parent) == []


def test_metadata_is_text_and_links_lead_somewhere(tmp_path):
    body = "[a](notes%20a.md#top) [b](gone.md) [c](https://x.org/y) [d](#top) `k[1](x)`\n"
    body += "```python\nkernel[grid](x)\n```\n"
    folder = write(tmp_path, head="description: x\nmetadata:\n  tags:\n    - a", body=body)
    (folder / "notes a.md").touch()
    first, second = skills.validate(folder)
    assert "'tags' must be text" in first and "gone.md" in second


def test_code_keeps_a_shorter_fence_inside_a_longer_one(tmp_path):
    body = "```bash\nls\n```\n\n````python\n'''\n```\n'''\n````\n"
    skill = skills.load(write(tmp_path, body=body))
    assert (skill.code(), skill.code("bash")) == (["'''\n```\n'''\n"], ["ls\n"])


def test_the_command_names_each_fault(tmp_path, monkeypatch):
    good, bad = write(tmp_path), write(tmp_path, folder="bad")
    monkeypatch.chdir(good)
    assert CliRunner().invoke(app, ["check", "."]).exit_code == 0
    result = CliRunner().invoke(app, ["check", str(bad), str(good), str(tmp_path)])
    assert result.exit_code == 1
    assert all(part in result.output for part in ("'bad'", "good: valid", "Cannot read"))
    result = CliRunner().invoke(app, ["check", "SKILL.md"])
    assert result.exit_code == 2 and "not a folder" in result.output
