"""A vcrpy persister: `vcr.register_persister(streamcorpus.Persister)`.

What vcrpy would keep in `NAME.yaml` goes, redacted, into the folder `NAME.cassettes`. Until that
folder exists, the YAML file is still replayed.
"""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from vcr.persisters.filesystem import CassetteNotFoundError, FilesystemPersister
from vcr.serializers import jsonserializer, yamlserializer

from streamcorpus.cassette import file
from streamcorpus.config.configuration import Configuration, in_effect
from streamcorpus.core.errors import StreamcorpusError, describe
from streamcorpus.core.model import Cassette
from streamcorpus.interop import export, vcr_matching
from streamcorpus.interop.documents import interaction
from streamcorpus.interop.files import Search
from streamcorpus.redaction import markers
from streamcorpus.redaction.masker import Masker
from streamcorpus.redaction.redactor import ANSWER, changed_answer, markers_of, redact

PathLike = str | os.PathLike[str]
_DOCUMENT = re.compile(r"\.(ya?ml|json)$")
_SUFFIX = ".cassettes"
_METADATA = ".metadata"  # what the suite stored with `cassette.get_metadata`


def folder_of(path: PathLike) -> Path:
    parent, name = os.path.split(_DOCUMENT.sub("", os.fspath(path)))
    return Path(parent, (name if len(name.encode()) + len(_SUFFIX) <= 255 else export.shortened(name)) + _SUFFIX)


class Persister:
    @staticmethod
    def load_cassette(cassette_path: PathLike, serializer: Any) -> Any:
        folder, configuration = folder_of(cassette_path), in_effect(".")
        has_cassettes, metadata = any(folder.glob("*" + file.SUFFIX)), folder / _METADATA
        if not has_cassettes and not metadata.exists():
            return FilesystemPersister.load_cassette(cassette_path, serializer)
        vcr_matching.install()
        cassettes = [each.cassette for each in Search([str(folder)], configuration).all()] if has_cassettes else []
        accounts = frozenset(markers.accounts(" ".join(map(repr, (each.request for each in cassettes)))))
        requests, responses = [], []
        for cassette in cassettes:
            asked, answered = export.vcr_interaction(cassette, configuration.dialects)
            stored = vcr_matching.Stored(**asked)
            stored.kind_of_markers, stored.accounts = markers_of(cassette), accounts
            stored.prompts_dropped = cassette.meta.prompts_dropped
            requests.append(stored)
            responses.append(answered)
        if metadata.exists():
            return requests, responses, serializer.deserialize(metadata.read_text(encoding="utf-8"))
        return requests, responses

    @staticmethod
    def save_cassette(cassette_path: PathLike, cassette_dict: Any, serializer: Any) -> None:
        for warning in _save(folder_of(cassette_path), cassette_dict, serializer, in_effect("."), overwrite=True):
            print(f"streamcorpus: {warning}", file=sys.stderr)


class ForPytestRecording(Persister):
    """That plugin's own persister also reads a marker's further cassettes, and `rewrite` deletes only a YAML file."""

    def __init__(self, further: Iterable[str], rewrite: bool) -> None:
        self._further, self._rewrite = list(further), rewrite

    def load_cassette(self, cassette_path: PathLike, serializer: Any) -> Any:  # type: ignore[override]
        requests, responses, metadata = [], [], []
        own = os.fspath(cassette_path)
        for path in dict.fromkeys([own, *self._further]):
            with suppress(CassetteNotFoundError):
                if not (self._rewrite and path == own):  # saving then replaces the old cassettes
                    asked, answered, *stored = Persister.load_cassette(path, serializer)
                    requests += asked
                    responses += answered
                    metadata += stored
        if not requests and not metadata:
            raise CassetteNotFoundError
        return requests, responses, *metadata[:1]


def _save(folder: Path, contents: Any, serializer: Any, configuration: Configuration, overwrite: bool) -> list[str]:
    """Returns a warning for each answer that a mask changed."""
    stale, warnings = {*folder.glob("*" + file.SUFFIX), *folder.glob(_METADATA)}, []
    for number, (request, response) in enumerate(zip(contents["requests"], contents["responses"], strict=True), 1):
        path = folder / f"{number:04d}{file.SUFFIX}"
        cassette = redact(_cassette(request, response), configuration, all_headers=True)
        file.write(path, file.pack(cassette), overwrite)
        stale.discard(path)
        warnings += [changed_answer(path, cassette)] * (ANSWER in cassette.redacted)
    if metadata := contents.get("metadata"):
        masker = Masker(configuration.settings.redact)
        file.write(folder / _METADATA, serializer.serialize(_masked(metadata, masker)).encode(), overwrite)
        stale.discard(folder / _METADATA)
    for path in stale if overwrite else ():
        path.unlink()
    return warnings


def _masked(value: Any, masker: Masker, name: object = "") -> Any:
    if isinstance(value, dict):
        return {key: _masked(child, masker, key) for key, child in value.items()}
    if isinstance(value, list):
        return [_masked(child, masker, name) for child in value]
    return masker.text(f"{name}: {value}")[len(f"{name}: ") :] if isinstance(value, str) else value


def _cassette(request: Any, response: Any) -> Cassette:
    asked = vcr_matching.plain(request)
    fields = {"method": asked.method, "uri": asked.url, "headers": asked.headers, "body": asked.body}
    cassette = interaction({"request": fields, "response": response})
    assert cassette  # it is None only for what is not HTTP
    if isinstance(request, vcr_matching.Stored):  # it is being saved again, beside new ones
        old = request.kind_of_markers is markers.OF_FIRST_RELEASE
        meta = replace(cassette.meta, prompts_dropped=request.prompts_dropped, own_asterisks=not old)
        return replace(cassette, meta=meta, redacted=("saved again",))
    return cassette


def move_over(search: Search, force: bool) -> tuple[int, list[str]]:
    """Write each vcrpy file's folder beside it. Returns how many, and warnings; problems go to the search."""
    moved, warnings = 0, []
    for path in filter(_DOCUMENT.search, dict.fromkeys(each.path for each in search)):
        serializer = jsonserializer if path.endswith(".json") else yamlserializer
        try:
            loaded = FilesystemPersister.load_cassette(path, serializer)
            contents = dict(zip(("requests", "responses", "metadata"), loaded, strict=False))
            warnings += _save(folder_of(path), contents, serializer, search.configuration, force)
        except StreamcorpusError as error:
            search.problems.append(str(error))
        except Exception as error:
            search.problems.append(f"{path}: vcrpy cannot load it ({describe(error)})")
        else:
            moved += 1
    return moved, warnings
