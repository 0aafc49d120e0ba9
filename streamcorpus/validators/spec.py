"""Which validator a name means."""

import os
import shlex
from importlib.util import find_spec
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from streamcorpus.config.configuration import Configuration
from streamcorpus.config.settings import GatewaySettings, ValidatorSettings
from streamcorpus.core.errors import StreamcorpusError, naming, unknown
from streamcorpus.judge.cell import Form
from streamcorpus.validators.gateway import routes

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
    gateway: GatewaySettings | None = None

    @property
    def form(self) -> Form:
        return "gateway" if self.gateway else "python" if self.settings.call else "program"

    def columns(self) -> list["Spec"]:
        """Itself. A gateway with several routes from one dialect is graded under a name for each."""
        if not self.gateway:
            return [self]
        return [
            replace(
                self,
                name=name,
                settings=replace(self.settings, dialects=tuple(route.upstream for route in own)),
                gateway=replace(self.gateway, routes=own),
            )
            for name, own in routes.by_name(self.name, self.gateway).items()
        ]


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


def _gateway(name: str, gateway: GatewaySettings, configuration: Configuration) -> Spec:
    with naming(f"gateway {name}"):
        upstreams = [routes.Route(each, configuration.dialects).upstream.name for each in gateway.routes]
    spelled = tuple(replace(each, upstream=upstream) for each, upstream in zip(gateway.routes, upstreams, strict=True))
    settings = ValidatorSettings(command=gateway.start or (name,), dialects=tuple(upstreams))
    return Spec(name, settings, configuration.root, gateway=replace(gateway, routes=spelled))


def resolve(name: str, configuration: Configuration) -> Spec:
    configured, function = configuration.settings.validators, name.replace("-", "_")
    if name in configured:
        for dialect in configured[name].dialects:
            configuration.dialects.named(dialect)
        return Spec(name, configured[name], configuration.root)
    gateways = configuration.settings.gateways
    if (owner := name if name in gateways else name.rpartition("/")[0]) in gateways and ":" not in name[len(owner) :]:
        whole = _gateway(owner, gateways[owner], configuration)
        columns = {each.name: each for each in whole.columns()}
        if name not in columns:
            raise unknown("route", name, columns)
        return whole if name == owner else columns[name]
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
        raise unknown("validator", name, [*configured, *gateways, *DEFAULTS, *SDKS])
    return Spec(name, settings, os.getcwd())
