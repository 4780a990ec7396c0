"""The list of commands, and how a failure reaches the user."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from harmonium import __version__
from harmonium._cli import terminal
from harmonium._cli.commands import first_run, recommend, reports, rows, sequences, train
from harmonium._training.interrupts import Termination, handling

# Click's class. Newer Typers carry their own copy of Click, and do not export it.
UsageError: Any = typer.BadParameter.__base__

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    first_run.demo,
    train.train,
    rows.transform,
    rows.reconstruct,
    rows.predict,
    rows.impute,
    rows.forecast,
    recommend.recommend,
    recommend.similar,
    recommend.update,
    rows.topics,
    sequences.couplings,
    sequences.contacts,
    sequences.mutations,
    rows.sample,
    reports.score,
    reports.diagnose,
    reports.plot,
    reports.export,
    reports.info,
):
    app.command()(command)
app.command("compile")(first_run.compile_kernels)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.show(f"harmonium {__version__}")
        raise typer.Exit


@app.callback()
def harmonium(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train and use RBMs and deep belief networks. To see one at work: harmonium demo"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default the program's own, and give its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    os.environ["MPLBACKEND"] = "agg"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Windows gives a pipe its own code page.
    with handling({signal.SIGTERM: (termination := Termination())}):
        status = _run(arguments)
    return 128 + signal.SIGTERM if termination.has_come else status


def _run(arguments: Sequence[str]) -> int:
    try:
        with terminal.warnings_as_lines():
            return app(arguments or ["--help"], prog_name="harmonium", standalone_mode=False) or 0
    except UsageError as error:
        name = error.ctx.command_path if error.ctx else "harmonium"
        terminal.say(f"Error: {error.format_message()} (See '{name} --help'.)")
        return 2
    except (ValueError, OSError) as error:
        terminal.say(f"Error: {error}")
    except MemoryError as error:
        terminal.say(f"Error: Out of memory. {str(error) or 'Try fewer rows or hidden units.'}")
    return 1
