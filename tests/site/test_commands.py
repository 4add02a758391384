"""`mkdocs build`, `mkdocs serve`, and the step that writes the pages."""

import socket
import subprocess
import sys
import time
import urllib.request

import pytest
from bs4 import BeautifulSoup

from docs.theme.recording.notebooks import ROOT
from tests.site import sample
from tests.site.builds import ABSENT, MKDOCS, build, environment


@pytest.fixture
def checkout(tmp_path):
    root = sample.create(tmp_path / "checkout")
    for chapter in ("02_stale", "03_missing"):
        (root / f"notebooks/{chapter}.py").unlink()
    for lang in ("en", "zh"):
        sample.write(root, {f"docs/{lang}/guide/tables.md": "# Tables\n\n## Reasons\n"})
    return root


def test_the_commands_can_be_listed_with_only_what_the_site_installs():
    code = f"import sys; sys.modules.update(dict.fromkeys({ABSENT})); import harness_min.cli.main"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, f"Import it inside the command that needs it.\n{done.stderr}"


def test_every_bad_expression_is_named_and_fails_the_build(checkout, tmp_path):
    chapter = checkout / "notebooks/01_fresh.py"
    chapter.write_text(chapter.read_text("utf-8").replace("{{ gpu }}", "{{ gup }}"), "utf-8")
    bad = {
        'recorded("01_fresh").roofs.cpy': "has no attribute 'cpy'",
        'recorded("99_none").a': "there is no notebooks/99_none.py",
        'figure("none", "")': "there is no figure docs/theme/figures/none.svg",
        'widget("none")': "there is no widget docs/theme/widgets/none.js",
        'widget("echo", a=[typo])': "'typo' is undefined",
        'result("none")': "results/none.json: there is no such file",
        'result("rows")[1].ms': "its value is None",
        "1 +": "unexpected",
    }
    sample.write(checkout, {"docs/en/index.md": "\n\n".join(f"{{{{ {e} }}}}" for e in bad)})
    done = build(checkout, tmp_path / "site")
    assert done.returncode != 0
    assert "notebooks/01_fresh.py (en): {{ gup }}: 'gup' is undefined" in done.stderr
    for expression, cause in bad.items():
        assert any(expression in line and cause in line for line in done.stderr.splitlines())


def test_a_broken_link_in_chinese_alone_fails_the_build(checkout, tmp_path):
    sample.write(checkout, {"docs/zh/index.md": "# 首页\n\n[链接](chapters/99_none.md)\n"})
    done = build(checkout, tmp_path / "site")
    assert done.returncode != 0 and "chapters/99_none.md" in done.stderr


def test_site_url_reaches_both_languages_and_their_downloads(checkout, tmp_path):
    done = build(checkout, tmp_path / "site", SITE_URL="https://example.org/lab")
    assert done.returncode == 0, done.stderr
    page = (tmp_path / "site/zh/chapters/01_fresh/index.html").read_text("utf-8")
    assert '<link rel="canonical" href="https://example.org/lab/zh/chapters/01_fresh/">' in page
    download = (tmp_path / "site/chapters/01_fresh/01_fresh.ipynb").read_text("utf-8")
    assert "(https://example.org/lab/guide/tables/#reasons)" in download


def test_the_step_writes_plain_markdown_that_builds_with_no_hook(checkout, tmp_path):
    out, step = tmp_path / "my pages", [sys.executable, "-m", "docs.theme.pages"]

    def run():
        variables = environment(PYTHONPATH=str(ROOT))
        return subprocess.run(
            [*step, out], cwd=checkout, env=variables, capture_output=True, text=True
        )

    assert run().returncode == 0
    assert "exists" in run().stderr
    (checkout / "docs/theme/hook.py").unlink()
    done = build(out / "zh", tmp_path / "site")
    assert done.returncode == 0, done.stderr
    page = BeautifulSoup(
        (tmp_path / "site/chapters/01_fresh/index.html").read_bytes(), "html.parser"
    )
    assert "带宽是 1,234" in page.article.text and sample.PRINTED in page.article.text
    assert page.select("figure svg") and page.select("abbr") and page.select(".verdict")


def test_serve_gives_both_languages_and_follows_edits(checkout):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    server = subprocess.Popen([*MKDOCS, "serve", "-a", address], cwd=checkout, env=environment())
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def shows(page, text):
        deadline = time.monotonic() + 180
        while server.poll() is None and time.monotonic() < deadline:
            try:
                with opener.open(f"http://{address}/{page}", timeout=180) as reply:
                    if text in BeautifulSoup(reply.read(), "html.parser").get_text():
                        return True
            except OSError:
                pass
            time.sleep(0.5)
        return False

    try:
        assert shows("chapters/01_fresh/", "It reached 1,234")
        assert shows("zh/chapters/01_fresh/", "带宽是 1,234")
        chapter = checkout / "notebooks/01_fresh.py"
        chapter.write_text(chapter.read_text("utf-8").replace("带宽是", "带宽达到"), "utf-8")
        assert shows("zh/chapters/01_fresh/", "带宽达到 1,234")
    finally:
        server.terminate()
        server.wait()
