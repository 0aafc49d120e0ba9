"""`serve`."""

import sys
from typing import Any

import click

from streamcorpus.cli import context, running
from streamcorpus.cli.options import address_options, offline_options, same_patterns_option, with_redaction
from streamcorpus.interop.files import Search
from streamcorpus.replay.offline import Fence
from streamcorpus.replay.provider import Provider
from streamcorpus.transport.server import Server

ignore_options = context.together(
    click.option(
        "--ignore", multiple=True, metavar="FIELD", help="Leave this dotted JSON field out of matching. Repeatable."
    ),
    click.option(
        "--ignore-text",
        multiple=True,
        metavar="REGEX",
        help="Leave what this matches, such as a timestamp in a prompt, out of matching. Repeatable.",
    ),
)


@click.command("serve", cls=running.TakesCommand)
@context.paths_argument
@address_options
@ignore_options
@offline_options
@same_patterns_option
@click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    help="Play the recorded timing, X times as fast. By default there is no delay.",
)
@click.option("--only", metavar="ID", help="Answer every request with this variant.")
@click.option("--damage", metavar="ID", help="Answer this variant's own turn with it, once. A repeat is healthy.")
def serve_command(paths: tuple[str, ...], port: int, host: str, **given: Any) -> None:
    """Answer requests from cassettes. A request that matches none gets a 404 and fails CMD.

    The models sandbox-ok, sandbox-stream-truncate, sandbox-stream-error, sandbox-status-NNN and
    sandbox-MUTATOR work in every dialect, with any cassettes or none. With -once at the end, as
    in sandbox-fail-once, a retry gets a whole answer.

    \b
    Examples:
      streamcorpus serve cassettes/checkout -- pytest
      streamcorpus serve --port 8080
    """
    found = with_redaction(context.configuration(), given["redact"], drop_prompts=False)
    found = found.plus(ignore_fields=given["ignore"], ignore_text=given["ignore_text"])
    found = found.plus(allow_hosts=given["allow_hosts"], keep_env=given["keep_env"])
    replay(context.search(paths, found), port, host, given["speed"], given["only"], given["damage"])


def replay(
    searched: Search,
    port: int,
    host: str,
    speed: float | None = None,
    only: str | None = None,
    damage: str | None = None,
) -> None:
    provider = Provider(searched, speed, only, lambda miss: context.say(f"miss: {miss}"), damage)
    context.conclude(searched)
    with Server() as server:
        origins, base_urls = provider.listen(server, port, host)
        fence = Fence(server, searched.configuration, context.say)
        status = running.run(origins, base_urls | fence.environment(host))
    if provider.misses and status is not None:
        context.say(f"{context.plural(len(provider.misses), 'request')} matched no recording")
    if provider.undelivered and status is not None:
        context.say(f"no request came for {provider.undelivered.stream.name}, so nothing was damaged")
    sys.exit(status or (status is not None and bool(provider.misses or fence.refusals or provider.undelivered)))
