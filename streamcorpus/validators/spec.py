"""Which validator a name means."""

import os
import shlex
from importlib.util import find_spec
from typing import NamedTuple

from msgspec import Struct

from streamcorpus.config.configuration import Configuration
from streamcorpus.config.settings import ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError, unknown
from streamcorpus.judge.cell import Form

DEFAULTS = ("contract", "trusts-eof", "sentinel-only")


class Sdk(NamedTuple):
    module: str
    package: str
    dialect: str


SDKS = {
    "openai-loop": Sdk("openai", "openai", "openai-chat"),
    "openai-helper": Sdk("openai", "openai", "openai-chat"),
    "openai-responses-loop": Sdk("openai", "openai", "openai-responses"),
    "openai-responses-helper": Sdk("openai", "openai", "openai-responses"),
    "anthropic-loop": Sdk("anthropic", "anthropic", "anthropic"),
    "anthropic-helper": Sdk("anthropic", "anthropic", "anthropic"),
    "google-genai": Sdk("google.genai", "google-genai", "gemini-sse"),
    "ollama": Sdk("ollama", "ollama", "ollama"),
    "litellm": Sdk("litellm", "litellm", "openai-chat"),
    "langchain-openai": Sdk("langchain_openai", "langchain-openai", "openai-chat"),
}


class Spec(Struct, frozen=True):
    name: str
    settings: ValidatorSettings
    root: str  # where its relative paths start
    pickled: bytes | None = None  # a function that no import can reach
    option: str = "-v"  # that names it on the command line

    @property
    def form(self) -> Form:
        return "python" if self.settings.call else "program"


def installed(sdk: Sdk) -> bool:
    try:
        return find_spec(sdk.module) is not None
    except ModuleNotFoundError:
        return False


def of_program(form: str, command: str) -> Spec:
    """From `--worker` or `--command`."""
    try:
        words = tuple(shlex.split(command))
    except ValueError as error:
        raise StreamcorpusError(f"--{form} {command}: {error}") from None
    if not words:
        raise StreamcorpusError(f"--{form} needs a command")
    settings = ValidatorSettings(worker=words) if form == "worker" else ValidatorSettings(command=words)
    return Spec(command, settings, os.getcwd(), option=f"--{form}")


def resolve(name: str, configuration: Configuration) -> Spec:
    configured, function = configuration.settings.validators, name.replace("-", "_")
    if name in configured:
        for dialect in configured[name].dialects:
            configuration.dialects.named(dialect)
        return Spec(name, configured[name], configuration.root)
    if name in DEFAULTS:
        call = f"streamcorpus.validators.reference:{function}"
        settings = ValidatorSettings(call=call, checks=("json", "tool_args") if name == "contract" else ())
    elif name in SDKS:
        if not installed(SDKS[name]):
            raise StreamcorpusError(f"validator {name} needs its SDK: pip install {SDKS[name].package}")
        settings = ValidatorSettings(call=f"streamcorpus.validators.sdks:{function}", dialects=(SDKS[name].dialect,))
    elif ":" in name:
        settings = ValidatorSettings(call=name)
    elif "." in name:
        raise StreamcorpusError(f"validator {name}: name its function too, as in {name}:read_stream")
    else:
        raise unknown("validator", name, [*configured, *DEFAULTS, *SDKS])
    return Spec(name, settings, os.getcwd())
