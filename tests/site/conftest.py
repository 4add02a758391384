"""Build each site once, serve it on loopback under a sub-path, and open it in Chromium."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from docs.theme.recording.notebooks import ROOT
from tests.site import sample as sample_checkout
from tests.site.builds import Built, build


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # with the usual 5, a busy machine drops some of a page's connections


@pytest.fixture(scope="session")
def publish(tmp_path_factory):
    served = tmp_path_factory.mktemp("served")
    handler = functools.partial(Handler, directory=served)
    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def publish(root, path, *options, ready=None):
            """`ready` is a folder that holds the built `site`, and what building printed."""
            url = f"http://127.0.0.1:{server.server_port}/{path}/"
            if ready:
                (served / path).parent.mkdir(parents=True)
                (served / path).symlink_to(ready / "site")
                return Built(ready / "site", url, (ready / "log").read_text("utf-8"))
            done = build(root, served / path, *options)
            assert done.returncode == 0, done.stderr
            return Built(served / path, url, done.stderr)

        yield publish
        server.shutdown()


@pytest.fixture(scope="session")
def site(publish):
    """The real site. One test fails on its warnings, so that the others still have their say.

    CI has just built it, in an environment without torch, and every worker takes that.
    """
    ready = os.environ.get("HARNESS_MIN_TEST_SITE")
    return publish(ROOT, "some/path", "--no-strict", ready=ready and Path(ready).resolve())


@pytest.fixture(scope="session")
def sample(publish, tmp_path_factory):
    return publish(sample_checkout.create(tmp_path_factory.mktemp("sample")), "sample")


@pytest.fixture(scope="module")  # no longer: its event loop would be in other tests' way
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
        program = next(filter(None, map(shutil.which, names)), playwright.chromium.executable_path)
        if not Path(program).exists():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("needs Chromium: install it, or run `playwright install chromium`")
        offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture(scope="module")
def new_tab(browser):
    """Open a tab. Its `trouble` lists errors, and requests to other hosts, which never leave."""

    def new_tab(width=1280, **options):
        tab = browser.new_page(viewport={"width": width, "height": 860}, **options)
        tab.set_default_timeout(120_000)
        tab.trouble = []

        def watch(request):
            if not request.url.startswith(("http://127.0.0.1:", "data:")):
                tab.trouble.append(f"third-party request: {request.url}")

        tab.on("request", watch)
        tab.on("pageerror", lambda error: tab.trouble.append(f"script error: {error}"))
        tab.on(
            "console",
            lambda m: m.type == "error" and tab.trouble.append(f"{m.text} {m.location['url']}"),
        )
        return tab

    return new_tab


@pytest.fixture
def tab(new_tab, request):
    tab = new_tab(**getattr(request, "param", {}))
    yield tab
    tab.close()
    assert not tab.trouble
