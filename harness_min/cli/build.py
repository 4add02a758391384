"""build."""

from typing import Annotated

import typer

from harness_min.cli import options
from harness_min.cli.output import stdout_to_stderr
from harness_min.judge import pool


def build(
    model: options.Model,
    candidate: options.Candidate,
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Repeatable: sm_75 to sm_121, or gfx942. Default: sm_80, sm_90, gfx942.",
        ),
    ] = None,
    asm: Annotated[bool, typer.Option("--asm", help="Print the PTX or AMD assembly too.")] = False,
    as_json: options.Json = False,
    timeout: options.Timeout = 300,
    overrides: options.Overrides = None,
) -> None:
    """Compile a candidate's kernels with no GPU; show registers, spills and shared memory."""
    sizes = options.parse_overrides(overrides)
    pool.warm(gpu=False)
    with stdout_to_stderr():
        from harness_min.languages.builds import DEFAULT_TARGETS
        from harness_min.profile import offline

        targets = target or DEFAULT_TARGETS
        report = offline.build(model, candidate, targets=targets, timeout=timeout, overrides=sizes)
    print(report.to_json() if as_json else report.text(assembly=asm))
    raise typer.Exit(report.exit_code)
