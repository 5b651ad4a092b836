"""The list of commands, and how their failures end: exit 1 for bad data, 2 for a wrong call."""

import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated

import typer

from .. import __version__
from ..trace.problems import TraceError, TraceWarning, UsageError
from . import comparing, demo, exporting, importing, inspecting, publishing, scoring
from .help import Command
from .terminal import note

_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "info": inspecting.info,
    "show": inspecting.show,
    "validate": inspecting.validate,
    "stats": comparing.stats,
    "report": comparing.report,
    "export": exporting.export,
    "replay": scoring.replay,
    "score": scoring.score,
    "import": importing.import_runs,
    "build": publishing.build,
    "push": publishing.push,
}


def make_app() -> typer.Typer:
    """Put the commands together."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name, command in _COMMANDS.items():
        app.command(name, cls=Command)(command)
    return app


def main() -> None:
    """Run the command line."""
    # The libraries' own bars would fight with ours, or fill a log.
    os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    with warnings.catch_warnings():
        warnings.simplefilter("always", TraceWarning)
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
            make_app()(prog_name="mmts")
        except TraceError as error:
            note(f"error: {error}")
            sys.exit(2 if isinstance(error, UsageError) else 1)
        except OSError as error:
            note(f"error: {error}. Check the path, its permissions and the free space, then run it again.")
            sys.exit(1)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Load, validate, publish, compare, train on and score the MM-ToolSandbox Agent Traces."""
