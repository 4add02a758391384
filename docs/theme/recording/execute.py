"""Execute a notebook with this very Python, and record what it gave on a GPU."""

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from docs.theme.recording import notebooks
from harness_min.course.recorded import Recording
from harness_min.isolation import children

CELL_SECONDS = 600
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_MACHINE_PATH = re.compile(
    r"(?<![\w./<])/(?:home|root|tmp|work\w*|Users|usr|opt|var|mnt|private)/[^\s\"'<]*"
    r"|\b[A-Z]:\\Users\\\S*|/site-packages/[^\s\"'<]*"
)


class NotebookFailed(Exception):
    """The message shows the cell and its error."""


class _ThisPython(KernelSpecManager):
    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=[*command, "--log-level=ERROR"], language="python")


def execute(
    path: Path, environment: Mapping[str, str] | None = None, last_cell: str = ""
) -> NotebookNode:
    """Run a chapter's code cells, and return them with their outputs."""
    sources = [cell.source for cell in notebooks.code_cells(notebooks.read(path))]
    cells = [
        nbformat.v4.new_code_cell(source, id=f"cell-{number}")
        for number, source in enumerate([*sources, last_cell], 1)
    ]
    notebook: NotebookNode = nbformat.v4.new_notebook(cells=cells)
    with tempfile.TemporaryDirectory(prefix="nb-") as folder:
        manager = AsyncKernelManager(kernel_spec_manager=_ThisPython())
        if os.name == "posix":  # with ports, notebooks that start together may pick the same one
            manager.transport, manager.ip = "ipc", f"{folder}/kernel"
        started: list[int] = []
        client = NotebookClient(
            notebook,
            manager,
            timeout=CELL_SECONDS,
            startup_timeout=CELL_SECONDS,
            record_timing=False,
            coalesce_streams=True,
            on_cell_start=lambda cell, cell_index: started.append(cell_index),
        )
        try:
            variables = _environment(Path(folder)) | dict(environment or {})
            client.execute(cwd=folder, env=variables, cleanup_kc=True)
        except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
            raise NotebookFailed(_failure(path, notebook.cells[started[-1]], error)) from None
    notebook.cells.pop()
    return notebook


def record(path: Path) -> NotebookNode:
    """Execute a chapter on a GPU. Only if it passes is its recording replaced."""
    code_sha256 = notebooks.code_hash(path)
    with tempfile.TemporaryDirectory(prefix="record-") as folder:
        target = {"HARNESS_MIN_RECORD": str(Path(folder, f"{path.stem}.json"))}
        # Lab saves at each note, so one more covers a chapter that measures nothing.
        last = 'assert lab.gpu, "Only a run on a GPU is recorded."\nlab.note("", None)'
        notebook = execute(path, target, last)
        recording = Recording.load(path.stem, Path(folder))
    del recording.values[""]
    notebook.metadata = {
        "lab": {
            "gpu": recording.gpu,
            "versions": recording.versions,
            "date": recording.date,
            "code_sha256": code_sha256,
        }
    }
    outputs, values = notebooks.outputs_path(path), notebooks.values_path(path)
    for file in (outputs, values):
        file.parent.mkdir(parents=True, exist_ok=True)
    recording.save(values)
    nbformat.write(notebook, outputs)
    return notebook


def noise(notebook: NotebookNode) -> Iterator[str]:
    """List what a published page should not show: stderr, and paths of the machine it ran on."""
    for number, cell in enumerate(notebook.cells, 1):
        for output in cell.outputs:
            if output.get("name") == "stderr":
                yield f"cell {number} wrote to stderr: {output.text.strip()[:300]}"
                continue
            data: dict[str, Any] = output.get("data", {})
            texts = [output.get("text", ""), *(data[k] for k in data if k.startswith("text/"))]
            if found := _MACHINE_PATH.search("\n".join(texts)):
                yield f"cell {number} shows a path of this machine: {found[0][:300]}"


def _environment(folder: Path) -> dict[str, str]:
    # Absolute, since Lab changes directory. The checkout comes first: it may not be installed.
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    search = [str(notebooks.ROOT), *map(os.path.abspath, given)]
    programs = folder / "bin"
    programs.mkdir()
    command = programs / "harness-min"
    command.write_text(f'#!/bin/sh\nexec {shlex.join(children.command("harness_min"))} "$@"\n')
    command.chmod(0o755)
    path = [str(programs), os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
    return {name: value for name, value in os.environ.items() if name != "HARNESS_MIN_RECORD"} | {
        "PYTHONPATH": os.pathsep.join(search),
        "PATH": os.pathsep.join(path),
        "IPYTHONDIR": str(folder / "ipython"),  # a user's start-up files would change the outputs
        "HARNESS_MIN_PROGRESS": "0",
    }


def _failure(path: Path, cell: NotebookNode, error: Exception) -> str:
    lines = cell.source.splitlines()
    text = [f"{path.name}, code {cell.id.replace('-', ' ')}:"]
    text += [f"  | {line}" for line in lines[:12]] + ["  | ..."] * (len(lines) > 12)
    if printed := "".join(output.get("text", "") for output in cell.outputs).strip():
        text += ["It printed:", *printed[-1500:].splitlines()[-15:]]
    if isinstance(error, CellTimeoutError):
        return "\n".join([*text, f"It did not finish in {CELL_SECONDS} s."])
    if not isinstance(error, CellExecutionError):
        return "\n".join([*text, "Its Python process died."])
    frames = [part for output in cell.outputs for part in output.get("traceback", [])]
    arrows = re.findall(r"^-*> *(\d+ .*)$", _COLOUR.sub("", "\n".join(frames)), re.MULTILINE)
    text += [f"At line {arrow}" for arrow in arrows[:1] + arrows[1:][-2:]]
    return "\n".join([*text, f"{error.ename}: {error.evalue[:3000]}"])
