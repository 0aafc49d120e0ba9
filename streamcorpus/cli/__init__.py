"""The command line. A command's module, and all that it needs, is imported only when it runs."""

import io
import os
import sys
from importlib import import_module
from typing import Any

import click

from streamcorpus.core.errors import StreamcorpusError, unknown
from streamcorpus.core.visible import printable
from streamcorpus.version import __version__

_COMMANDS = {
    "matrix": ("matrix", "Grade validators on every variant of the cassettes."),
    "report": ("matrix", "Merge results, compare with a baseline, and render."),
    "check": ("check", "Give the completeness contract's verdict on streams."),
    "show": ("show", "List cassettes, or show one's timeline."),
    "record": ("record", "Record exchanges through a reverse proxy."),
    "recover": ("record", "Seal what a dead recorder left behind."),
    "serve": ("serve", "Stand in for the provider, offline."),
    "mutate": ("mutate", "Write a fault corpus."),
    "import": ("convert", "Turn other tools' recordings into cassettes."),
    "export": ("convert", "Write cassettes as vcrpy, HAR or raw files."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args and not ctx.resilient_parsing:  # click 8.1 would exit with 0
            click.echo(ctx.get_help(), err=True)
            ctx.exit(2)
        return super().parse_args(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise click.UsageError(str(unknown("command", cmd_name, _COMMANDS)))
        module = import_module(f"streamcorpus.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except (StreamcorpusError, OSError, RecursionError) as error:
            named = isinstance(error, OSError) and error.filename
            message = f"{named}: {getattr(error, 'strerror', '')}" if named else str(error)
            for line in message.split("\n"):
                click.echo(f"error: {printable(line)}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("--config", metavar="FILE", help="Use this configuration instead of the nearest one.")
@click.version_option(__version__, prog_name="streamcorpus")
@click.pass_context
def main(ctx: click.Context, config: str | None) -> None:
    """Prove whether an LLM client can tell a finished stream from a broken one.

    Exit status: 0 fine, 1 findings, 2 the run itself was invalid.

    \b
    Examples:
      streamcorpus matrix
      streamcorpus matrix -v client.py:ask
    """
    ctx.obj = config
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get("NO_COLOR"):
        ctx.color = False
