"""The user's project: its configuration put into effect, its own code, and its cassettes."""

import os
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType

from streamcorpus import dialects, settings
from streamcorpus.dialects import profiles
from streamcorpus.dialects.base import Dialect
from streamcorpus.errors import StreamcorpusError, describe
from streamcorpus.interop.files import Search, is_stream
from streamcorpus.model import Exchange
from streamcorpus.settings import Configuration, Settings, listed


def configure(path: str | os.PathLike[str] = ".") -> Configuration:
    """Put a configuration's dialects, profiles and plugins into effect for this process.

    `path` is the file, or a folder in or above which to look for it.
    """
    place = Path(path)
    if not place.exists():
        raise StreamcorpusError(f"{path}: no such configuration file")
    found = settings.find(place.resolve()) if place.is_dir() else settings.read(place)
    if found is None:
        raise StreamcorpusError(f"{path}: has no [tool.streamcorpus] table")
    activate(found)
    return found


def activate(configuration: Configuration) -> None:
    profiles.declared[:] = configuration.settings.profiles
    for name, rules in configuration.settings.dialects.items():
        from streamcorpus.dialects.declared import declare

        dialects.register(declare(name, rules))
    for plugin in configuration.settings.plugins:
        try:
            module = load_module(plugin, configuration.root)
        except Exception as error:
            raise StreamcorpusError(f"plugin {plugin} cannot be imported: {describe(error)}") from error
        for value in vars(module).values():
            own = isinstance(value, type) and value.__module__ == module.__name__
            if own and issubclass(value, Dialect) and "name" in vars(value):
                dialects.register(value)


def load_module(name: str, root: str) -> ModuleType:
    """Import a module by its dotted name or by the path of its file, with `root` on the import path."""
    if root not in sys.path:
        sys.path.insert(0, root)
    if not name.endswith(".py"):
        return import_module(name)
    from importlib.util import module_from_spec, spec_from_file_location

    path = Path(root, name).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"no such file: {path}")
    top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    if str(top) not in sys.path:
        sys.path.insert(0, str(top))
    if top != path.parent:  # inside a package, where it may use relative imports
        return import_module(".".join(path.relative_to(top).with_suffix("").parts))
    if getattr(sys.modules.get(path.stem), "__file__", None) == str(path):
        return sys.modules[path.stem]
    spec = spec_from_file_location(f"_user_{path.stem}" if path.stem in sys.modules else path.stem, path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def shipped() -> Path:
    """The cassettes that come with the package. In a checkout they lie beside it."""
    package = Path(__file__).parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent / "cassettes"


def streams(search: Search, settings: Settings) -> list[Exchange]:
    """Every stream that the search finds, redacted."""
    from streamcorpus.cassette.redactor import redacted

    return [redacted(exchange, settings) for exchange in search.all() if is_stream(exchange.cassette)]


def sources(search: Search, settings: Settings, in_dialects: Iterable[str]) -> tuple[list[Exchange], list[str]]:
    """The streams that variants can come from, in these dialects or in any, and notes on those left out."""
    from streamcorpus.mutate import catalogue

    wanted = {dialects.named(name).name for name in in_dialects}
    exchanges, notes = catalogue.mutable(streams(search, settings))
    return [each for each in exchanges if not wanted or each.cassette.meta.dialect in wanted], notes


def default_paths(configuration: Configuration) -> list[str]:
    configured = listed(configuration.settings.cassettes)
    return [os.path.relpath(Path(configuration.root, each)) for each in configured] or [str(shipped())]
