"""Import the user's own code."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType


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
