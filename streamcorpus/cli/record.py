"""`record` and `recover`."""

import gc
import sys
from pathlib import Path
from typing import Any

import click

from streamcorpus.cassette import part
from streamcorpus.cli import context, running, serve
from streamcorpus.cli.options import (
    FOLDER,
    address_options,
    profile_option,
    redaction_options,
    same_patterns_option,
    with_redaction,
)
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.interop.files import Search
from streamcorpus.record import once, tape, upstream
from streamcorpus.record.proxy import Network, Proxy
from streamcorpus.replay.environment import NAMED

_SECONDS = click.FloatRange(0, min_open=True)


@click.command("record", cls=running.TakesCommand)
@click.option(
    "--upstream",
    "upstreams",
    multiple=True,
    required=True,
    metavar="URL",
    help=f"A URL, SDK=URL, or one of {', '.join(NAMED)}. Repeatable; each gets the next port.",
)
@click.option("-o", "--output", required=True, type=FOLDER, metavar="DIR", help="The folder to record into.")
@address_options
@click.option("--once", "replay_if_there", is_flag=True, help="Replay DIR if it has cassettes. In CI, never record.")
@serve.ignore_options
@click.option("--tag", "tags", multiple=True, help="Goes into each cassette's metadata. Repeatable.")
@click.option("--note", help="Goes into each cassette's metadata.")
@profile_option
@redaction_options
@click.option("--ca-file", metavar="PEM", help="Also trust this certificate authority.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Also answer to this Host header. Repeatable.")
@click.option(
    "--max-bytes",
    type=click.IntRange(1, limits.BODY_BYTES),
    default=limits.BODY_BYTES,
    metavar="N",
    help="Stop recording a body after this much.",
)
@click.option("--max-seconds", type=_SECONDS, default=3600, metavar="S", show_default=True, help="Or after this long.")
@click.option(
    "--idle-timeout",
    type=_SECONDS,
    default=600,
    metavar="S",
    show_default=True,
    help="Record this much silence as `hold`.",
)
def record_command(upstreams: tuple[str, ...], output: Path, port: int, host: str, **given: Any) -> None:
    """Forward requests to a provider, and keep each exchange as a redacted cassette.

    With CMD, the SDKs' base URLs point at the proxy while it runs.

    \b
    Examples:
      streamcorpus record --upstream openai -o cassettes/checkout -- python app.py
      streamcorpus record --upstream http://127.0.0.1:8080 -o run --port 9000
    """
    found = with_redaction(context.configuration(), given["redact"], given["drop_prompts"])
    found = found.plus(ignore_fields=given["ignore"], ignore_text=given["ignore_text"])
    targets, first_run = upstream.parse(list(upstreams)), None
    if given["replay_if_there"]:
        if not once.must_record(output):
            context.say(f"replaying {output}; delete it to record again")
            serve.replay(Search([str(output)], found), port, host)
        first_run = once.FirstRun(output, context.say)
    options = tape.Options(**{name: given[name] for name in tape.Options.__struct_fields__})
    deck = tape.Deck(output, found, options, context.say)
    network = Network(port, host, given["allow_host"], given["ca_file"], given["idle_timeout"])
    # Sealing a cassette in another thread, or searching the modules for garbage, would hold up live streams.
    sys.setswitchinterval(0.0001)
    gc.freeze()
    with Proxy(targets, deck, network) as proxy:
        status = running.run(proxy.origins, proxy.environment)
    if deck.failures:
        context.say(f"error: {context.plural(len(deck.failures), 'exchange')} could not be recorded")
    elif deck.sealed or not proxy.unreachable:
        context.say(f"recorded {context.plural(len(deck.sealed), 'cassette')} in {output}")
    if first_run:
        first_run.finish(deck, proxy, f"the command exited with {status}" if status else None)
    sys.exit(status or (2 if deck.failures or (proxy.unreachable and not deck.sealed) else 0))


@click.command("recover")
@click.argument("folder", type=FOLDER, metavar="DIR")
@same_patterns_option
def recover_command(folder: Path, redact: tuple[str, ...]) -> None:
    """Seal the .part files of a recorder that died, as interrupted recordings. `record` does this too.

    \b
    Example:
      streamcorpus recover cassettes/checkout
    """
    if not folder.is_dir():
        raise StreamcorpusError(f"{folder}: no such folder")
    recovered = list(part.recover(folder, with_redaction(context.configuration(), redact, drop_prompts=False)))
    context.say("\n".join(f"recovered an interrupted recording: {path}" for path in recovered) or "nothing to recover")
