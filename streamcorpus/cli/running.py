"""Keep a server up for a command's lifetime, or until the user stops it."""

import os
import signal
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress

import click

from streamcorpus import system
from streamcorpus.core.errors import StreamcorpusError


class TakesCommand(click.Command):
    """What follows `--` is the user's command, not more paths."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


def stop_on_signals() -> None:
    """Any request to stop unwinds like Ctrl-C, so that workers end and recordings are sealed."""
    system.on_termination(signal.default_int_handler)


def run(origins: list[str], environment: Mapping[str, str]) -> int | None:
    """The command's exit status, or None if there was no command."""
    command = click.get_current_context().meta["command"]
    stop_on_signals()
    try:
        for origin in origins:
            click.echo(f"listening on {origin}", err=True)
        while not command:
            threading.Event().wait(3600)
    except KeyboardInterrupt:
        return None
    try:
        child = subprocess.Popen(command, env={**os.environ, **environment, "STREAMCORPUS_URL": origins[0]})
    except OSError as error:
        raise StreamcorpusError(f"cannot run {command[0]}: {error.strerror}") from None
    interrupted = False
    while True:
        try:
            status = child.wait()
        except KeyboardInterrupt:
            interrupted = True
            with suppress(subprocess.TimeoutExpired):  # Ctrl-C has reached it too
                child.wait(1)
            child.terminate()
        else:
            return 128 - status if status < 0 else status or 130 * interrupted
