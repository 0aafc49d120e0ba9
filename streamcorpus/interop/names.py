"""Find exchanges by the names that a listing gives them."""

import os
import re
from collections.abc import Sequence
from glob import escape, glob

from streamcorpus.config.configuration import Configuration
from streamcorpus.core.model import Exchange
from streamcorpus.interop.files import Search


def by_name(arguments: Sequence[str], configuration: Configuration) -> tuple[list[Exchange], list[str]]:
    """The exchanges that some arguments name, and the arguments that are left to be read as paths.

    An argument that is no file may be a name, with its folder in front or not. A bare name is looked
    for in the paths beside it, which then stand for nothing else, or in the configured cassettes.
    """
    names = [each for each in arguments if each != "-" and not os.path.lexists(each)]
    paths = [each for each in arguments if each != "-" and each not in names]
    found = {name: exchange for name in names if (exchange := _with_folder(name, configuration))}
    if bare := set(names) - set(found):
        listed = {
            each.name: each for each in Search(paths or configuration.cassettes, configuration) if each.name in bare
        }
        found |= listed
        if len(listed) == len(bare):
            arguments = [each for each in arguments if each not in paths]
    return [found[name] for name in names if name in found], [each for each in arguments if each not in found]


def _with_folder(name: str, configuration: Configuration) -> Exchange | None:
    """`run/0001` is in `run/0001.jsonl.zst`, and `chat#2` is one of the exchanges of `chat.yaml`."""
    stems = dict.fromkeys((name, re.sub(r"(#\d+)?(~\d+)?$", "", name)))
    files = [path for stem in stems for path in sorted(glob(f"{escape(stem)}.*")) if os.path.isfile(path)]
    return next((each for each in Search(files, configuration) if each.name == os.path.basename(name)), None)
