"""The harness-min command. Heavy imports wait until a command needs them."""

import os
import sys

import typer

from harness_min import __version__
from harness_min.cli import build, exam, extract, hint, importing, judge, loop, model, skills, sweep
from harness_min.cli.output import give_up

app = typer.Typer(
    help="Compile, verify and benchmark GPU kernels, with or without a GPU.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(judge.doctor)
app.command()(judge.check)
app.command()(judge.bench)
app.command()(judge.profile)
app.command()(sweep.sweep)
app.command()(build.build)
app.command()(loop.init)
app.command()(loop.log)
app.command()(loop.optimize)
app.command()(loop.report)
app.command()(loop.repair)
app.command()(loop.redact)
app.command()(model.capture)
app.command()(model.apply)
app.command()(extract.extract)
app.command("import")(importing.import_problem)
app.command()(hint.hint)
app.add_typer(exam.app, name="exam")
app.add_typer(skills.app, name="skills")


def _version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_version, help="Print the version."),
) -> None:
    pass


def run() -> int:
    """Run a command. With --json even a mistake in the arguments is answered in JSON."""
    try:
        code = app(prog_name="harness-min", standalone_mode=False)
    except typer.Abort:
        code = 130
    except Exception as error:
        if not hasattr(error, "format_message"):  # not one of the argument parser's errors
            sys.excepthook(type(error), error, error.__traceback__)
            code = give_up("environment", f"{type(error).__name__}: {error}")
        elif "--json" in sys.argv:
            code = give_up("usage", error.format_message())
        else:
            error.show()  # type: ignore[attr-defined]
            code = 2
    return int(code or 0)


def main() -> None:
    code = run()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # all is cleaned up by now, and unloading torch would take another second
