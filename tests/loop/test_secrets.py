"""No credential is stored or shown, and one that a record holds can be taken out."""

import pytest

from harness_min import credentials, loop
from harness_min.loop.store import journal
from tests.loop.scripted import ScriptedJudge, contents, kernel, outcomes

KEY = "q7Zp2_unusual.91x"


def holders(root, word="unusual"):
    files = [file for file in root.rglob("*") if file.is_file()]
    return [f for f in files if word in str(f.relative_to(root)) or word.encode() in f.read_bytes()]


def leaky(key, option):
    code = f"printf 'MS = 5  # %s\\n' {key} > solution/model_new.py"
    return f": {option}; {code}; echo IDEA: use {key}; echo LESSON: {key}; echo {key} >&2"


@pytest.mark.parametrize(
    "option", [f"--api-key {KEY}", f"-H 'Authorization: Bearer {KEY}'", "from the environment"]
)
def test_a_key_reaches_no_file_and_no_line(root, monkeypatch, option):
    key, said, journals = KEY, [], []
    if option == "from the environment":
        monkeypatch.setenv("SOME_TOKEN", KEY)
        key = "$SOME_TOKEN"
    judge = ScriptedJudge(during=lambda: journals.append(journal.path(root).read_text()))
    agents = [leaky(key, option), f"echo {key} | sed 's/_/\\x1b[1m_/' >&2; exit 1"]
    reviewer = f": {option}; echo {key}; echo REVIEW: APPROVE"
    result = loop.optimize(
        root, agents, reviewer=reviewer, rounds=2, judge=judge, say=said.append, verbose=True
    )
    assert outcomes(result) == ["promoted", "agent_crashed"]
    assert result.best.note.idea == "use REDACTED" and not holders(root)
    assert "unusual" not in "".join([*said, *journals, repr(result)])


def test_nor_does_one_in_the_users_words_or_the_judges_log(root, monkeypatch):
    class Printing(ScriptedJudge):
        def run(self, *arguments, **options):
            verdict, _ = super().run(*arguments, **options)
            verdict.log = KEY
            return verdict, KEY

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (root / "solution/model_new.py").write_text(mine := kernel(5, f"# {KEY}"))
    assert loop.log(root, idea=KEY, tags=[KEY], judge=Printing()).promoted
    assert holders(root) == [root / "solution/model_new.py"]
    assert (root / "solution/model_new.py").read_text() == mine


def test_nor_does_one_in_a_file_that_is_set_aside(root):
    agent = f": --token {KEY}; echo {KEY} | tee experiments/note >> AGENTS.md"
    assert outcomes(loop.optimize(root, agent, rounds=1, judge=ScriptedJudge())) == ["tampered"]
    assert len(list(root.glob("undone-*/**/*"))) == 3 and not holders(root)


def test_a_problem_with_a_key_in_it_is_not_frozen(tmp_path, pristine):
    source = (pristine / "solution/model.py").read_text() + f"token = 'hf_{'a1' * 17}'\n"
    (tmp_path / "op.py").write_text(source)
    with pytest.raises(loop.WorkspaceError, match="holds a credential"):
        loop.init(tmp_path / "ws", tmp_path / "op.py")


@pytest.fixture
def leaked(root, monkeypatch):
    """A workspace as a harness that masked nothing left it."""
    with monkeypatch.context() as patch:
        patch.setattr(credentials, "_spans", lambda command: [])
        agents = [leaky(KEY, f"--api-key {KEY}"), f"echo {KEY} >> AGENTS.md"]
        reviewer = ": --token 'an\"other|1'; echo REVIEW: APPROVE"
        loop.optimize(root, agents, reviewer=reviewer, rounds=2, judge=ScriptedJudge())
    assert len(holders(root)) > 10 and holders(root, "other|1")
    return root


def test_redact_finds_the_keys_of_recorded_commands_and_the_record_goes_on(leaked, play, cli):
    said = []
    play(7, say=said.append)
    assert any("harness-min redact" in line for line in said)
    summary = leaked / "experiments/summary.md"
    summary.write_text(summary.read_text().replace(KEY, "XXX", 1))  # scrubbed by hand, in part
    assert "harness-min redact" in loop.log(leaked, judge=ScriptedJudge()).reason
    code, out, _ = cli("redact", leaked)
    assert code == 0 and "Git's history" in out
    result = play(4)
    assert outcomes(result.workspace) == ["promoted", "tampered", "slower", "promoted"]
    assert not holders(leaked) and not holders(leaked, "other|1")
    assert len(loop.read_patterns(leaked)) == 2 and not result.workspace.changes()


def test_a_log_that_was_deleted_for_its_key_is_not_written_back(leaked, play):
    (leaked / "experiments/001/agent.log").unlink()
    assert outcomes(play(4)) == ["promoted"] and not (leaked / "experiments/001/agent.log").exists()


def test_redact_takes_any_text_but_not_the_records_own(root, play):
    play((kernel(5, "# Project Été"), "IDEA: as in Project Été"))
    before = contents(root)
    for secret, cause in (("promoted", "own words"), ("number", "own words"), ("a", "4 char")):
        with pytest.raises(loop.WorkspaceError, match=cause):
            loop.redact(root, [secret])
    assert contents(root) == before and not loop.redact(root)
    assert loop.redact(root, ["Project Été"]) and not holders(root, "Project ")
    assert loop.Workspace(root).best.note.idea == "as in REDACTED"
