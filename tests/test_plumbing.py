"""The atomic write, the table writer and the masking of credentials."""

import errno
import os

import pytest

from harness_min import atomic, credentials, tables

KEY = "q7Zp2-unusual.91x"


def test_a_failed_write_names_the_file_and_leaves_the_old_one(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    atomic.write(file := tmp_path / "new folder/file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*new folder/file"):
        atomic.write(file, "new", durable=True)
    assert list(file.parent.iterdir()) == [file] and file.read_text() == "old"


def test_a_write_keeps_permissions_and_goes_through_no_link(tmp_path):
    (file := tmp_path / "file").touch(0o700)
    (link := tmp_path / "link").symlink_to(file)
    atomic.write(file, "é")
    atomic.write(link, b"other")
    assert file.read_bytes() == "é".encode() and file.stat().st_mode & 0o777 == 0o700


def test_cells_stay_text_in_every_kind_of_table():
    rows = [("name", "ms"), ("<b>|\n*\x1b", "1")]
    assert tables.text(rows, right=[1]) == "name     ms\n<b>| *?   1"
    assert tables.markdown(rows).splitlines()[2] == "| &#60;b&#62;&#124; &#42;? | 1 |"
    assert tables.markdown(rows, markup=True).splitlines()[2] == r"| <b>\| *? | 1 |"
    assert "<b>" not in tables.html(rows)


@pytest.mark.parametrize(
    "command",
    [
        "agent --api-key K --fast",
        "agent --api-key=K",
        "agent --apiKey 'K'",
        'agent -token "K"',
        "OPENAI_API_KEY=K agent",
        "agent -c model.api_key=K",
        "aider --api-key deepseek=K",
        "curl -H 'Authorization: Bearer K' localhost",
        'curl -H "x-api-key: K" localhost',
        """curl -d '{"api_key": "K"}' localhost""",
        "curl 'http://localhost/v1?key=K&alt=sse'",
        "curl http://me:K@localhost/v1",
        "curl -u me:K localhost",
        """sh -c 'agent --password "K"'""",
    ],
)
def test_a_key_on_a_command_line_is_masked_there_and_in_what_is_printed(command):
    command = command.replace("KEY", "key").replace("apiKey", "apikey").replace("K", KEY)
    mask = credentials.Mask([command])
    assert KEY not in mask.command(command) and mask.command(command)[:4] == command[:4]
    assert mask(f"Bad key ({KEY}).") == "Bad key (REDACTED)."


def test_what_is_no_credential_stays():
    command = 'agent --max-tokens 40960000 --token-limit 9 --key-file my/file --api-key "$KEY" -p'
    text = 'autotune(key=["n_elements"]), sorted(rows, key=something), task-1234567890-abcdefghijkl'
    mask = credentials.Mask([command])
    assert (mask.command(command), mask(text), mask.code(text)) == (command, text, text)


def test_the_environments_credentials_are_withheld_and_masked(monkeypatch):
    secret = {"HF_TOKEN": KEY, "PGPASSWORD": "batch_size", "DB": "pg://me:hunter2222@host/db"}
    plain = {"PWD": "/", "PATH": "/bin", "TOKENIZERS_PARALLELISM": "0", "MAX_TOKENS": "40960000"}
    assert credentials.withheld(secret | plain | {"SSH_AUTH_SOCK": "/s"}) == plain
    for name, value in (secret | {"MAX_TOKENS": "40960000"}).items():
        monkeypatch.setenv(name, value)
    mask, text = credentials.Mask(), f"{KEY} hunter2222 batch_size 40960000"
    assert mask.within({"said": [text]}) == {"said": ["REDACTED REDACTED REDACTED 40960000"]}
    assert mask.code(text) == "REDACTED REDACTED batch_size 40960000"


def test_a_key_that_we_were_never_given_is_masked_by_its_looks():
    for text in ("sk-" + "a1" * 15, "Authorization: Bearer " + KEY, f"MY_API_KEY={KEY}"):
        assert credentials.Mask()(text).endswith("REDACTED")
