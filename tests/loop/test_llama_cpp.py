"""The model agent against a real llama.cpp server. .ci/run installs that, and makes the model.

The model is far too small to write a kernel. What is tested is the conversation with the server.
"""

import os
import socket
import subprocess

import httpx
import pytest

from harness_min import loop
from tests.loop.scripted import ScriptedJudge
from tests.loop.test_secrets import KEY, holders

CONTEXT = 1280  # tokens: room for the problem, and none for the skills


@pytest.fixture
def url(eventually, tmp_path):
    if not (model := os.environ.get("HARNESS_MIN_TEST_MODEL")):
        pytest.skip("needs llama-server and HARNESS_MIN_TEST_MODEL, as .ci/run sets them up")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c {CONTEXT} -np 1 -t 1 --temp 0 --api-key {KEY}"
    with (log := tmp_path / "server.log").open("w") as stream:
        server = subprocess.Popen(["llama-server", "-m", model, *options.split()], stderr=stream)

    def ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        except httpx.TransportError:
            return False

    try:
        eventually(ready)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def test_a_bad_key_a_long_prompt_a_cut_off_reply_and_a_whole_one(root, url, monkeypatch):
    def run():
        model = loop.Model("smollm2", url, reply_tokens=8)
        return loop.optimize(root, model, max_tokens=1, judge=ScriptedJudge())

    monkeypatch.setenv("OPENAI_API_KEY", "not-the-key")
    with pytest.raises(loop.WorkspaceError, match="Check the API key"):
        run()

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    result = run()
    (e,) = result.workspace.experiments
    assert (e.outcome, result.stop, e.usage[0].output_tokens) == ("cut_off", "budget", 8)
    prompt = (root / "experiments/001/prompt.md").read_text()
    assert "return x + y" in prompt and "## Skill" not in prompt and not holders(root)
    assert len(prompt) / 5 < e.usage[0].input_tokens < CONTEXT

    question = "Write a Python function that adds two numbers."
    reply = loop.Model("smollm2", url, reply_tokens=400).ask(question, root, {}, 300)
    assert b"def " in reply.files["model_new.py"] and not reply.failure
