"""A vcrpy persister: `vcr.register_persister(streamcorpus.Persister)`.

What vcrpy would keep in `NAME.yaml` goes, redacted, into the folder `NAME.cassettes`. Until that
folder exists, the YAML file is still replayed.
"""

import os
import re
from pathlib import Path
from typing import Any

from vcr.persisters.filesystem import CassetteNotFoundError, FilesystemPersister
from vcr.request import Request

from streamcorpus.cassette import file
from streamcorpus.config.configuration import DEFAULT, in_effect
from streamcorpus.interop.documents import interaction
from streamcorpus.interop.export import vcr_interaction
from streamcorpus.interop.files import Search
from streamcorpus.redaction.redactor import PLACEHOLDER, redact


class _Masked(str):
    """Equal to any text that it could be the redaction of, so that vcrpy's matchers still match."""

    def __eq__(self, other: object) -> bool:
        parts = re.split(rf"(?i){PLACEHOLDER}|\*{{8,}}", self)
        return isinstance(other, str) and bool(re.fullmatch("[^/&]*".join(map(re.escape, parts)), other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class _MaskedRequest(Request):  # type: ignore[misc]
    @property
    def host(self) -> str:
        return _Masked(super().host)

    @property
    def path(self) -> str:
        return _Masked(super().path)

    @property
    def query(self) -> list[tuple[str, str]]:
        return [(name, _Masked(value)) for name, value in super().query]


def _folder(path: str | os.PathLike[str]) -> Path:
    return Path(re.sub(r"\.(ya?ml|json)$", "", os.fspath(path)) + ".cassettes")


class Persister:
    @staticmethod
    def load_cassette(cassette_path: str | os.PathLike[str], serializer: Any) -> Any:
        folder = _folder(cassette_path)
        if not any(folder.glob("*" + file.SUFFIX)):
            return FilesystemPersister.load_cassette(cassette_path, serializer)
        pairs = [vcr_interaction(each.cassette, DEFAULT.dialects) for each in Search([str(folder)], DEFAULT).all()]
        requests = [_MaskedRequest(**asked | {"uri": _Masked(asked["uri"])}) for asked, _ in pairs]
        return requests, [answered for _, answered in pairs]

    @staticmethod
    def save_cassette(cassette_path: str | os.PathLike[str], cassette_dict: Any, serializer: Any) -> None:
        folder, rules = _folder(cassette_path), in_effect(".")
        stale = set(folder.glob("*" + file.SUFFIX))
        pairs = zip(cassette_dict["requests"], cassette_dict["responses"], strict=True)
        for number, (request, response) in enumerate(pairs, 1):
            if cassette := interaction({"request": request._to_dict(), "response": response}):
                path = folder / f"{number:04d}{file.SUFFIX}"
                file.write(path, file.pack(redact(cassette, rules)), overwrite=True)
                stale.discard(path)
        for path in stale:
            path.unlink()


class Rewriter(Persister):
    """For pytest-recording's `rewrite` mode, which deletes only the YAML file. Saving replaces the old cassettes."""

    @staticmethod
    def load_cassette(cassette_path: str | os.PathLike[str], serializer: Any) -> Any:
        raise CassetteNotFoundError
