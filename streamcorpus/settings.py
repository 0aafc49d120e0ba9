"""The configuration: `streamcorpus.toml`, or `[tool.streamcorpus]` in `pyproject.toml`."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from streamcorpus.errors import StreamcorpusError, unknown
from streamcorpus.model import Profile

Seconds = Annotated[float, Meta(gt=0)]
Command = Annotated[tuple[str, ...], Meta(min_length=1)]
Input = Literal["url", "base_url", "chunks", "requests", "httpx", "httpx2", "aiohttp"]
Paths = str | tuple[str, ...]


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the configuration. A key that is not listed is an error."""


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
    timeout: Seconds | None = None
    total_timeout: Seconds | None = None

    def __post_init__(self) -> None:
        if sum(kind is not None for kind in (self.call, self.worker, self.command)) != 1:
            raise ValueError("a validator needs exactly one of `call`, `worker` and `command`")


class DialectSettings(Table, frozen=True):
    terminal: Paths
    framing: Literal["sse", "ndjson"] = "sse"
    recognise: Paths = ()
    path: str | None = None
    text: Paths = ()
    text_so_far: Paths = ()
    finish_reason: Paths = ()
    error: Paths = "error"
    finish: dict[str, Literal["stop", "tool_call", "length", "filtered", "paused", "error"]] = {}


class ProfileSettings(Table, frozen=True):
    profile: Profile
    host: str = "*"
    path: str = "*"
    model: str = "*"


class Settings(Table, frozen=True):
    cassettes: Paths = ()
    allow_finish: tuple[str, ...] = ()
    redact: tuple[str, ...] = ()
    keep_headers: tuple[str, ...] = ()
    drop_prompts: bool = False
    ignore_fields: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    validators: dict[str, ValidatorSettings] = {}
    dialects: dict[str, DialectSettings] = {}
    profiles: tuple[ProfileSettings, ...] = ()

    def plus(self, redact: Iterable[str] = (), drop_prompts: bool = False, ignore: Iterable[str] = ()) -> "Settings":
        """Options and arguments add to the configuration, and never take anything from it."""
        return msgspec.structs.replace(
            self,
            redact=(*self.redact, *redact),
            drop_prompts=drop_prompts or self.drop_prompts,
            ignore_fields=(*self.ignore_fields, *ignore),
        )


class Configuration(Struct, frozen=True):
    settings: Settings
    root: str  # the folder that its relative paths start from


def listed(paths: Paths) -> tuple[str, ...]:
    return (paths,) if isinstance(paths, str) else paths


def find(start: Path) -> Configuration:
    """The configuration in `start` or the nearest folder above it."""
    for folder in (start, *start.parents):
        for path in (folder / "streamcorpus.toml", folder / "pyproject.toml"):
            if path.is_file() and (found := read(path)):
                return found
    return Configuration(Settings(), str(start))


def read(path: Path) -> Configuration | None:
    """The configuration in a file, or None for a `pyproject.toml` without our table."""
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
        return Configuration(msgspec.convert(table, Settings), str(path.resolve().parent))
    except msgspec.ValidationError as error:
        raise StreamcorpusError(f"{path}: {_explain(str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise StreamcorpusError(f"{path}: not valid TOML in UTF-8: {error}") from None


def _explain(message: str) -> str:
    """msgspec's complaint, with the nearest valid key or value where one was mistyped."""
    tables = {"validators": ValidatorSettings, "dialects": DialectSettings, "profiles": ProfileSettings}
    place = re.search(r"at `\$\.(\w+)", message)
    table: Any = tables.get(place[1], Settings) if place else Settings
    if key := re.search(r"unknown field `(.*?)`", message):
        return str(unknown(f"{place[1]} key" if place else "key", key[1], table.__struct_fields__))
    if value := re.search(r"Invalid enum value '(.*?)' - at `.*\.(\w+)", message):
        return str(unknown(f"`{value[2]}` value", value[1], _literals(table.__annotations__[value[2]])))
    return message


def _literals(annotation: Any) -> list[str]:
    if isinstance(annotation, str):
        return [annotation]
    return [value for part in get_args(annotation) for value in _literals(part)]
