"""`serve`."""

import sys

import click

from streamcorpus.cli import context, running
from streamcorpus.cli.options import address_options, same_patterns_option, with_redaction
from streamcorpus.config.configuration import Configuration
from streamcorpus.interop.files import Search
from streamcorpus.replay import environment
from streamcorpus.replay.provider import Provider
from streamcorpus.transport.server import Server

ignore_option = click.option(
    "--ignore", multiple=True, metavar="FIELD", help="Leave this dotted JSON field out of matching. Repeatable."
)


@click.command("serve", cls=running.TakesCommand)
@context.paths_argument
@address_options
@ignore_option
@same_patterns_option
@click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    help="Play the recorded timing, X times as fast. By default there is no delay.",
)
@click.option("--only", metavar="ID", help="Answer every request with this variant.")
def serve_command(
    paths: tuple[str, ...],
    port: int,
    host: str,
    ignore: tuple[str, ...],
    redact: tuple[str, ...],
    speed: float | None,
    only: str | None,
) -> None:
    """Answer requests from cassettes. A request that matches none gets a 404 and fails CMD.

    The models sandbox-ok, sandbox-stream-truncate, sandbox-stream-error, sandbox-status-NNN and
    sandbox-MUTATOR work in every dialect, with any cassettes or none.

    \b
    Examples:
      streamcorpus serve cassettes/checkout -- pytest
      streamcorpus serve --port 8080
    """
    found = context.configuration()
    configuration = with_redaction(found, redact, drop_prompts=False)
    replay(context.search(paths, found), configuration, port, host, ignore, speed, only)


def replay(
    searched: Search,
    configuration: Configuration,
    port: int,
    host: str,
    ignore: tuple[str, ...],
    speed: float | None = None,
    only: str | None = None,
) -> None:
    configuration = configuration.plus(ignore_fields=ignore)
    provider = Provider(searched.all(), configuration, speed, only, lambda miss: context.say(f"miss: {miss}"))
    context.conclude(searched)
    with Server() as server:
        origin = server.listen(provider, port, host)
        status = running.run([origin], environment.offline(origin))
    if provider.misses and status is not None:
        context.say(f"{context.plural(len(provider.misses), 'request')} matched no recording")
        sys.exit(status or 1)
    sys.exit(status)
