"""The sweep command."""

import ast
import json
from typing import Annotated, Any

import typer

import harness_min
from harness_min.cli.options import (
    Candidate,
    Device,
    Json,
    Mode,
    Model,
    Overrides,
    Seed,
    parse_overrides,
)
from harness_min.cli.output import stdout_to_stderr


def sweep(
    model: Model,
    candidate: Candidate,
    tried: Annotated[
        list[str],
        typer.Option(
            "--try", metavar="NAME=A,B", help="Values for a constant of the candidate. Repeatable."
        ),
    ],
    mode: Mode = "quick",
    as_json: Json = False,
    device: Device = "auto",
    overrides: Overrides = None,
    seed: Seed = None,
) -> None:
    """Check and time a candidate with each combination of values. Exits 0 if any was timed."""
    values: dict[str, list[Any]] = {}
    for name, some in map(_parse, tried):
        values.setdefault(name, []).extend(some)
    sizes = parse_overrides(overrides)
    with stdout_to_stderr():
        result = harness_min.sweep(
            model, candidate, values, mode=mode, device=device, overrides=sizes, seed=seed
        )
    print(json.dumps(result.to_dict(), default=repr) if as_json else result)
    raise typer.Exit(result.verdict.exit_code)


def _parse(text: str) -> tuple[str, list[Any]]:
    name, _, values = (part.strip() for part in text.partition("="))
    try:
        if name.isidentifier() and isinstance(parsed := ast.literal_eval(f"[{values}]"), list):
            return name, parsed
    except (ValueError, SyntaxError):
        pass
    raise typer.BadParameter(
        f"{text!r} is not NAME=A,B with Python values, such as STAGES=3,4 or TILE=(8,8),(8,16).",
        param_hint="--try",
    )
