"""import."""

import json
from pathlib import Path
from typing import Annotated

import typer

from harness_min.cli.options import Json
from harness_min.cli.output import give_up
from harness_min.judge.verdict import SCHEMA


def import_problem(
    path: Annotated[
        Path,
        typer.Argument(metavar="PATH", help="A definition's .json, a task.yml, or its folder."),
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write model.py.")],
    as_json: Json = False,
) -> None:
    """Turn a SOL-ExecBench, flashinfer-bench or GPU MODE problem into a problem file."""
    from harness_min import formats

    try:
        imported = formats.import_problem(path, folder)
    except formats.FormatError as error:
        raise typer.Exit(give_up("usage", str(error))) from None
    if as_json:
        head = {"schema": SCHEMA, "command": "import", "status": "pass"}
        print(json.dumps(head | vars(imported) | {"file": str(imported.file)}))
    else:
        count = imported.timed_shapes
        print(f"Wrote {imported.file}, with {count} timed shape{'s' * (count != 1)}.")
        for note in imported.notes:
            print(f"Note: {note}")
