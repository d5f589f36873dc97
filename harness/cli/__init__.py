"""The `harness` command. Each subcommand is a module here, imported only when it is used."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import click

from harness import __version__
from harness.errors import HarnessError
from harness.text import printable

COMMANDS = (
    *("run", "accept", "record", "report", "merge", "history", "bisect", "doctor", "init"),
    *("stats", "show", "find", "check", "diff", "weights"),
)
COULD_NOT_DO_THE_JOB = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"harness.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        """Exit 1 means a finding, so nothing else may end with it, as Python's errors would."""
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            raise
        except (HarnessError, OSError) as error:
            click.echo(f"harness: {printable(str(error))}", err=True)
        except (KeyboardInterrupt, click.Abort):
            click.echo("harness: interrupted", err=True)
        except Exception:
            import traceback

            traceback.print_exc()
        ctx.exit(COULD_NOT_DO_THE_JOB)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="harness")
def main() -> None:
    """A regression harness for ML compiler IR.

    Exits 0 when nothing is wrong, 1 on a difference or a failed check, and 2 when it could not do
    the job.
    """
