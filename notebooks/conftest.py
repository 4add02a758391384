"""`pytest notebooks` executes every chapter, on a GPU if there is one. `--record` keeps the run."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from docs.theme.recording import notebooks


def pytest_addoption(parser):
    parser.addoption(
        "--record", action="store_true", help="on a GPU, store the outputs that the site shows"
    )


def pytest_configure(config):
    if config.getoption("record", False):
        from harness_min.backends import devices

        if devices.choose().type != "cuda":
            raise pytest.UsageError("--record needs a GPU: the site shows only what a GPU gave.")


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent):
    others = yield
    if file_path.match(notebooks.PATTERN):  # alone: named on the command line, it would be imported
        return [Chapter.from_parent(parent, path=file_path)]
    return others


class Chapter(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield Run.from_parent(self, name="run")


class Run(pytest.Item):
    def runtest(self) -> None:
        from docs.theme.recording import execute

        run = execute.record if self.config.getoption("record", False) else execute.execute
        try:
            notebook = run(self.path)
        except execute.NotebookFailed as failure:
            raise pytest.fail.Exception(str(failure), pytrace=False) from None
        self.user_properties += [("noise", line) for line in execute.noise(notebook)]

    def repr_failure(self, excinfo, style=None):
        if isinstance(excinfo.value, pytest.fail.Exception):
            return str(excinfo.value)
        return super().repr_failure(excinfo, "short")

    def reportinfo(self):
        return self.path, 0, self.path.name


def pytest_terminal_summary(terminalreporter):
    lines = [
        f"{report.fspath}: {value}"
        for report in terminalreporter.stats.get("passed", [])
        for name, value in report.user_properties
        if name == "noise"
    ]
    if lines:
        terminalreporter.section("OUTPUT THAT MUST NOT BE PUBLISHED", "!", red=True, bold=True)
        terminalreporter.line("\n".join(lines))
