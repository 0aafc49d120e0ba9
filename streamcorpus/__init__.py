"""Prove whether an LLM client can tell a finished stream from a broken one.

The names below are the public API. Each loads on first use, so that importing the package,
which pytest does in every suite, costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from streamcorpus.version import __version__ as __version__

if TYPE_CHECKING:
    from streamcorpus.cassette.file import load as load
    from streamcorpus.config.configuration import configure as configure
    from streamcorpus.contract.checker import Checker as Checker
    from streamcorpus.contract.checker import check as check
    from streamcorpus.contract.guarding import guard as guard
    from streamcorpus.contract.verdict import Verdict as Verdict
    from streamcorpus.contract.wrappers import IncompleteStream as IncompleteStream
    from streamcorpus.contract.wrappers import aiter_text as aiter_text
    from streamcorpus.contract.wrappers import iter_text as iter_text
    from streamcorpus.core.errors import StreamcorpusError as StreamcorpusError
    from streamcorpus.core.model import Cassette as Cassette
    from streamcorpus.dialects.base import Dialect as Dialect
    from streamcorpus.interop.persister import Persister as Persister
    from streamcorpus.mutate.of_bytes import variants as variants
    from streamcorpus.mutate.source import Source as Source
    from streamcorpus.mutate.variant import Damage as Damage
    from streamcorpus.mutate.variant import Variant as Variant
    from streamcorpus.mutate.variant import mutator as mutator
    from streamcorpus.record.in_process import Recorder as Recorder
    from streamcorpus.testing import assert_passes as assert_passes
    from streamcorpus.validators.stubs import stub as stub

_HOMES = {
    "Cassette": "core.model",
    "Checker": "contract.checker",
    "Damage": "mutate.variant",
    "Dialect": "dialects.base",
    "IncompleteStream": "contract.wrappers",
    "Persister": "interop.persister",
    "Recorder": "record.in_process",
    "Source": "mutate.source",
    "StreamcorpusError": "core.errors",
    "Variant": "mutate.variant",
    "Verdict": "contract.verdict",
    "aiter_text": "contract.wrappers",
    "assert_passes": "testing",
    "check": "contract.checker",
    "configure": "config.configuration",
    "guard": "contract.guarding",
    "iter_text": "contract.wrappers",
    "load": "cassette.file",
    "mutator": "mutate.variant",
    "stub": "validators.stubs",
    "variants": "mutate.of_bytes",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'streamcorpus' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"streamcorpus.{_HOMES[name]}"), name)
        return value
