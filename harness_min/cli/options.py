"""The arguments that several commands share."""

import ast
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Language(StrEnum):
    en = "en"
    zh = "zh"


Lang = Annotated[Language | None, typer.Option(help="The language of the report.")]
Model = Annotated[
    str, typer.Argument(metavar="MODEL.py", help="A KernelBench file, or a library problem's name.")
]
Candidate = Annotated[
    str, typer.Argument(metavar="CANDIDATE.py", help="A file that defines ModelNew (or Model).")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N. auto takes the idlest GPU.")]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", help="The candidate's time, building included.")
]
AllowLibrary = Annotated[
    bool, typer.Option("--allow-library", help="Accept a candidate with no kernel of its own.")
]
AsDeclared = Annotated[
    bool, typer.Option("--as-declared", help="Try only the sizes and layouts that are declared.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Override a size of the problem. Repeatable."),
]
Mode = Annotated[str, typer.Option(help="quick (100 calls) or full (1,000).")]
Seed = Annotated[int | None, typer.Option(help="Repeat an earlier run. Default: new and secret.")]
Out = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="With two folders: the JSON Lines file to write and resume from."
    ),
]


def parse_overrides(texts: list[str] | None) -> dict[str, Any]:
    return dict(map(_parse_override, texts or []))


def _parse_override(text: str) -> tuple[str, Any]:
    name, _, value = (part.strip() for part in text.partition("="))
    try:
        if name.isidentifier():
            return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        pass
    raise typer.BadParameter(
        f"{text!r} is not NAME=VALUE with a Python value, such as batch_size=16 or shape=(4,8).",
        param_hint="--set",
    )
