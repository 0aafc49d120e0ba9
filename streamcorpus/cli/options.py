"""Options that several commands share."""

from pathlib import Path

import click

from streamcorpus.cli.context import together
from streamcorpus.config.configuration import Configuration
from streamcorpus.core.model import PROFILES

FOLDER = click.Path(file_okay=False, path_type=Path)
force_option = click.option("--force", is_flag=True, help="Overwrite files that differ.")
output_options = together(
    click.option("-o", "--output", required=True, type=FOLDER, metavar="DIR", help="The folder to write into."),
    force_option,
)
redaction_options = together(
    click.option("--redact", multiple=True, metavar="REGEX", help="Also mask what this matches. Repeatable."),
    click.option("--drop-prompts", is_flag=True, help="Keep only digests of request bodies. Replay still matches."),
)
same_patterns_option = click.option(
    "--redact", multiple=True, metavar="REGEX", help="A pattern that was given when recording. Repeatable."
)
profile_option = click.option(
    "--profile", type=click.Choice(PROFILES, case_sensitive=False), help="The signal that this provider omits."
)
address_options = together(
    click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="By default, any free port."),
    click.option("--host", default="127.0.0.1", metavar="ADDRESS", show_default=True, help="Where to listen."),
)
offline_options = together(
    click.option(
        "--allow-host", "allow_hosts", multiple=True, metavar="NAME", help="Let the code reach this host. Repeatable."
    ),
    click.option("--keep-env", multiple=True, metavar="NAME", help="Let it keep this key's real value. Repeatable."),
)


def with_redaction(configuration: Configuration, patterns: tuple[str, ...], drop_prompts: bool) -> Configuration:
    from streamcorpus.redaction.masker import Masker

    configuration = configuration.plus(drop_prompts, redact=patterns)
    Masker(configuration.settings.redact)  # a bad pattern is one error, not one per file
    return configuration
