"""Turn another benchmark's problem into a problem file. None of its code is run to do so."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness_min import atomic
from harness_min.formats import definitions, tasks
from harness_min.formats.draft import FormatError

__all__ = ["FormatError", "Imported", "import_problem", "is_foreign"]


@dataclass(frozen=True)
class Imported:
    """A problem file that was written."""

    file: Path
    timed_shapes: int
    notes: list[str]  # what did not carry over


def is_foreign(path: Path) -> bool:
    """Is this a file or folder that `import_problem` is for, and so no problem file itself?"""
    data = path.suffix in (".json", ".jsonl") and path.is_file()
    return data or bool(tasks.find(path) or definitions.find(path))


def import_problem(path: str | os.PathLike[str], folder: str | os.PathLike[str]) -> Imported:
    """Write `folder`/model.py from a SOL-ExecBench or flashinfer-bench definition, or from a GPU
    MODE task. Raises FormatError, and never replaces a file that differs."""
    source, file = Path(path), Path(folder, "model.py")
    if not source.exists():
        raise FormatError(f"{source} does not exist.")
    if task := tasks.find(source):
        draft = tasks.read(task)
    elif definition := definitions.find(source):
        draft = definitions.read(definition, source if source.suffix == ".jsonl" else None)
    else:
        raise FormatError(
            f"{source} is not one problem of a known format. Give a definition's .json file "
            "(SOL-ExecBench, flashinfer-bench) or a task.yml (GPU MODE), or its folder."
        )
    text = draft.text()
    try:
        if file.exists() and file.read_bytes() != text.encode():
            raise FormatError(f"{file} exists already. Remove it, or choose another folder.")
        atomic.write(file, text)
    except OSError as error:
        raise FormatError(f"Cannot write {file}: {error.strerror}.") from None
    return Imported(file, len(draft.timed_shapes), draft.notes)
