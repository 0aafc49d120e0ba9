"""The configuration as a value: the settings, and the dialects and plugins that they bring.

Everything inside the package is handed one. Only the public entry points ask which is in effect.
"""

import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from streamcorpus.config.modules import load_module
from streamcorpus.config.settings import Settings, read
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.tables import listed
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.declared import declare
from streamcorpus.dialects.registry import Dialects


class Configuration:
    def __init__(self, settings: Settings | None = None, root: str = ".") -> None:
        self.settings = settings or Settings()
        self.root = root  # the folder that its relative paths start from

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process imports the plugins for itself."""
        return Configuration, (self.settings, self.root)

    def plus(self, drop_prompts: bool = False, **lists: Iterable[str]) -> "Configuration":
        """Options and arguments add to the settings, and never take anything from them."""
        settings = self.settings
        longer = {key: (*getattr(settings, key), *added) for key, added in lists.items()}
        return Configuration(replace(settings, drop_prompts=drop_prompts or settings.drop_prompts, **longer), self.root)

    @cached_property
    def plugins(self) -> tuple[ModuleType, ...]:
        modules = []
        for plugin in self.settings.plugins:
            try:
                modules.append(load_module(plugin, self.root))
            except Exception as error:
                raise StreamcorpusError(f"plugin {plugin} cannot be imported: {describe(error)}") from error
        return tuple(modules)

    @cached_property
    def dialects(self) -> Dialects:
        own = [declare(name, rules) for name, rules in self.settings.dialects.items()]
        for module in self.plugins:
            for value in vars(module).values():
                defined_here = isinstance(value, type) and value.__module__ == module.__name__
                if defined_here and issubclass(value, Dialect) and "name" in vars(value):
                    own.append(value)
        return Dialects(reversed(own), self.settings.profiles)

    @property
    def cassettes(self) -> list[str]:
        """The paths to use where none is given."""
        configured = listed(self.settings.cassettes)
        return [os.path.relpath(Path(self.root, each)) for each in configured] or [str(shipped())]


DEFAULT = Configuration()
_given: Configuration | None = None


def shipped() -> Path:
    """The cassettes that come with the package. In a checkout they lie beside it."""
    package = Path(__file__).parents[1]
    return package / "shipped" if (package / "shipped").is_dir() else package.parent / "cassettes"


def find(path: str | os.PathLike[str] = ".") -> Configuration:
    """The configuration in a file, or the nearest one in or above a folder."""
    place = Path(path).resolve()
    if not place.exists():
        raise StreamcorpusError(f"{path}: no such configuration file")
    if not place.is_dir():
        if (settings := read(Path(path))) is None:
            raise StreamcorpusError(f"{path}: has no [tool.streamcorpus] table")
        return Configuration(settings, str(place.parent))
    for folder in (place, *place.parents):
        for file in (folder / "streamcorpus.toml", folder / "pyproject.toml"):
            if file.is_file() and (settings := read(file)):
                return Configuration(settings, str(folder))
    return Configuration(root=str(place))


def configure(path: str | os.PathLike[str] = ".") -> Configuration:
    """Put a configuration into effect for this process, for the contract and for everything that writes.

    `path` is the file, or a folder in or above which to look for it.
    """
    found = find(path)
    put_into_effect(found)
    return found


def put_into_effect(configuration: Configuration | None) -> Configuration | None:
    """Returns the one that it replaces."""
    global _given
    if configuration:
        configuration.dialects  # noqa: B018  (a bad plugin is an error now, not in the middle of a stream)
    before, _given = _given, configuration
    return before


def in_effect(search_from: str | os.PathLike[str] | None = None) -> Configuration:
    """The one given to `configure`. Failing that, the nearest to a folder, or else the defaults."""
    return _given or (DEFAULT if search_from is None else find(search_from))
