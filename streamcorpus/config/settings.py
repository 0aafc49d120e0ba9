"""The configuration: `streamcorpus.toml`, or `[tool.streamcorpus]` in `pyproject.toml`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from streamcorpus.core.errors import StreamcorpusError, unknown
from streamcorpus.core.model import Profile
from streamcorpus.core.tables import Strings, Table
from streamcorpus.dialects.tables import DialectSettings, ProfileSettings

Seconds = Annotated[float, Meta(gt=0)]
Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Line = Annotated[str, Meta(pattern=r"\A[^\r\n\x00]*\Z")]
Variables = dict[Annotated[str, Meta(pattern=r"\A[^=\x00]+\Z")], Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]]
Input = Literal["url", "base_url", "chunks", "requests", "httpx", "httpx2", "aiohttp"]

_TYPES = {
    "array": "a list in [brackets]",
    "object": "a table",
    "str": "a string in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
}


class ValidatorSettings(Table, frozen=True):
    call: str | None = None
    worker: Command | None = None
    command: Command | None = None
    input: Input | None = None
    kwargs: dict[str, Any] = {}
    ok: str | None = None
    text: str | None = None
    finish_reason: str | None = None
    tool_calls: str | None = None
    dialects: tuple[str, ...] = ()
    profiles: tuple[Profile, ...] = ()
    checks: tuple[Literal["json", "tool_args"], ...] = ()
    rejects: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    env: Variables = {}
    timeout: Seconds | None = None
    total_timeout: Seconds | None = None

    def __post_init__(self) -> None:
        if sum(kind is not None for kind in (self.call, self.worker, self.command)) != 1:
            raise ValueError("a validator needs exactly one of `call`, `worker` and `command`")


class RouteSettings(Table, frozen=True):
    upstream: str  # the dialect that the gateway asks us in
    serves: str | None = None  # the one that it answers in; by default the same
    model: str = "model"
    path: str | None = None
    headers: dict[str, Line] = {}
    body: dict[str, Any] | str | None = None


class GatewaySettings(Table, frozen=True):
    routes: Annotated[tuple[RouteSettings, ...], Meta(min_length=1)]
    start: Command | None = None
    url: str | None = None
    upstream_port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    config: str | None = None
    env: Variables = {}
    ready: str | None = None

    def __post_init__(self) -> None:
        if (self.start is None) == (self.url is None) or (self.url and not self.upstream_port):
            raise ValueError("a gateway needs either `start`, or `url` and `upstream_port`")
        if self.url is not None and not _is_address(self.url):
            raise ValueError("a gateway's `url` looks like http://127.0.0.1:4000")
        if self.ready is not None and not self.ready.startswith("/"):
            raise ValueError("a gateway's `ready` is a path, and starts with /")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


class Settings(Table, frozen=True):
    cassettes: Strings = ()
    allow_finish: tuple[str, ...] = ()
    redact: tuple[str, ...] = ()
    keep_headers: tuple[str, ...] = ()
    drop_prompts: bool = False
    ignore_fields: tuple[str, ...] = ()
    ignore_text: tuple[str, ...] = ()
    match_headers: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    keep_env: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    validators: dict[str, ValidatorSettings] = {}
    gateways: dict[str, GatewaySettings] = {}
    dialects: dict[str, DialectSettings] = {}
    profiles: tuple[ProfileSettings, ...] = ()

    def __post_init__(self) -> None:
        for name in self.validators.keys() & self.gateways.keys():
            raise ValueError(f"{name} names both a validator and a gateway")


def read(path: Path) -> Settings | None:
    """The settings in a file, or None for a `pyproject.toml` without our table."""
    shared = path.name == "pyproject.toml"
    data = path.read_bytes()
    if shared and b"streamcorpus" not in data:
        return None
    import tomllib

    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
        table = document.get("tool", {}).get("streamcorpus", None if shared else document)
        if table is None:
            return None
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise StreamcorpusError(f"{path}: {_explain(str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise StreamcorpusError(f"{path}: not valid TOML in UTF-8: {error}") from None


def _explain(message: str) -> str:
    """msgspec's complaint, with the nearest valid key or value where one was mistyped."""
    tables: dict[str, Any] = {"validators": ValidatorSettings, "dialects": DialectSettings, "profiles": ProfileSettings}
    tables["gateways"] = RouteSettings if ".routes[" in message else GatewaySettings
    place = re.search(r"at `\$\.(\w+)", message)
    table: Any = tables.get(place[1], Settings) if place else Settings
    if key := re.search(r"unknown field `(.*?)`", message):
        return str(unknown(f"{place[1]} key" if place else "key", key[1], table.__struct_fields__))
    if value := re.search(r"Invalid enum value '(.*?)' - at `.*\.(\w+)", message):
        return str(unknown(f"`{value[2]}` value", value[1], _literals(table.__annotations__[value[2]])))
    if mismatch := re.search(r"Expected `(\w+).*?`(?:, got `(\w+)`| matching regex).* `\$\.(.*)`", message):
        wanted, given, name = mismatch[1], mismatch[2], mismatch[3].replace("[...]", ".*")
        if given is None:
            return f"`{name}` holds a character that it cannot carry, such as a line break, or = in a variable's name"
        return f"`{name}` must be {_TYPES.get(wanted, wanted)}, not {_TYPES.get(given, given)}"
    return message


def _literals(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [value for part in get_args(annotation) for value in _literals(part)]
