"""A checkout's chapters and their recordings. Nothing here needs torch.

`python -m docs.theme.recording.notebooks` lists the stale and missing recordings.
"""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from docs.theme.recording import fingerprint

if TYPE_CHECKING:
    from nbformat import NotebookNode

ROOT = Path(__file__).parents[3]
PATTERN = "[0-9][0-9]_*.py"


def chapters(root: Path = ROOT) -> list[Path]:
    return sorted((root / "notebooks").glob(PATTERN))


def read(path: Path) -> "NotebookNode":
    import jupytext

    notebook: NotebookNode = jupytext.reads(path.read_text("utf-8-sig"), fmt="py:percent")
    return notebook


def code_cells(notebook: "NotebookNode") -> "list[NotebookNode]":
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs_path(path: Path) -> Path:
    """Where a chapter's recorded code cells are. The metadata's "lab" describes the run."""
    return path.parent / "recorded" / f"{path.stem}.ipynb"


def values_path(path: Path) -> Path:
    """Where the values that a chapter measured are. They ship in the package."""
    return _package(path) / "data" / "recorded" / f"{path.stem}.json"


def code_hash(path: Path) -> str:
    """Hash a chapter's code, and the kernels and data that it names. Prose does not count."""
    return fingerprint.digest([cell.source for cell in code_cells(read(path))], _package(path))


def recorded_run(path: Path) -> dict[str, Any] | None:
    """Return the recording's gpu, versions, date and code_sha256, or None if there is none."""
    if not (outputs_path(path).is_file() and values_path(path).is_file()):
        return None
    try:
        return dict(json.loads(outputs_path(path).read_text("utf-8"))["metadata"]["lab"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{outputs_path(path)} is damaged ({error!r}). Restore it with git, or record again."
        ) from None


def is_stale(path: Path) -> bool:
    """Say whether a chapter needs recording: it never was, or its code has changed since."""
    run = recorded_run(path)
    return run is None or run.get("code_sha256") != code_hash(path)


def _package(path: Path) -> Path:
    return path.resolve().parents[1] / "harness_min"


def main(root: Path = ROOT) -> int:
    if not (found := chapters(root)):
        print(f"There are no chapters in {root / 'notebooks'}. Run this in a checkout.")
        return 2
    stale = [path for path in found if is_stale(path)]
    for path in stale:
        print(f"{'stale  ' if recorded_run(path) else 'missing'}  notebooks/{path.name}")
    if not stale:
        print(f"All {len(found)} recordings are up to date.")
        return 0
    print("On a GPU, run: pytest --record", *(f"notebooks/{path.name}" for path in stale))
    return 1


if __name__ == "__main__":
    sys.exit(main())
