"""Get between a test and whatever replays to it, and keep everything from recording."""

import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import pytest
from msgspec.structs import replace
from vcr.cassette import Cassette
from vcr.record_mode import RecordMode

from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Request, Response
from streamcorpus.core.statuses import PHRASES
from streamcorpus.interop.exchange import body_bytes, imported, request_of, vcr_body
from streamcorpus.record import in_process, once
from streamcorpus.replay.addresses import Door
from streamcorpus.replay.provider import Provider
from streamcorpus.transport import wire

# Gets a request, and its recorded response unless it missed. What it returns is sent instead.
Answer = Callable[[Request, Response | None], Response | None]
_OF_THE_BYTES = ("content-length", "transfer-encoding")


class Replays:
    """vcrpy is hooked in its cassette class, which every plugin, persister and HTTP library goes through."""

    def __init__(self, patch: pytest.MonkeyPatch) -> None:
        self.answer: Answer | None = None
        self.answers_misses = False
        self._lock = threading.RLock()
        self._hook_vcrpy(patch)
        self._hook_provider(patch)
        _stop_recording(patch)

    def _instead(self, request: Request, recorded: Response | None) -> Response | None:
        with self._lock:
            return self.answer(request, recorded) if self.answer else None

    def _hook_vcrpy(self, patch: pytest.MonkeyPatch) -> None:
        has_response, play = Cassette.can_play_response_for, Cassette.play_response

        def can_play(cassette: Any, request: Any) -> Any:
            return has_response(cassette, request) or (self.answers_misses and bool(cassette.filter_request(request)))

        def play_response(cassette: Any, request: Any) -> Any:
            with self._lock:
                is_miss = self.answers_misses and not has_response(cassette, request)
                stored = None if is_miss else play(cassette, request)
                body = request.body if isinstance(request.body, bytes | str) else b""  # an upload is no prompt
                asked = request_of(request.method, request.uri, dict(request.headers), body_bytes(body))
                instead = self._instead(asked, _from_vcrpy(asked, stored) if stored else None)
            return _for_vcrpy(asked, instead) if instead else stored or play(cassette, request)

        patch.setattr(Cassette, "can_play_response_for", can_play)
        patch.setattr(Cassette, "play_response", play_response)

    def _hook_provider(self, patch: pytest.MonkeyPatch) -> None:
        look_up = Provider._answer

        def answer(provider: Provider, request: Request, door: Door) -> wire.Wire:
            try:
                recorded = look_up(provider, request, door)
            except StreamcorpusError:
                if instead := self._instead(request, None):
                    return wire.encode(instead)
                raise
            instead = self._instead(request, recorded.response)
            return wire.encode(instead) if instead else recorded

        patch.setattr(Provider, "_answer", answer)


def _stop_recording(patch: pytest.MonkeyPatch) -> None:
    initialise = Cassette.__init__

    def read_only(cassette: Any, *args: Any, **kwargs: Any) -> None:
        initialise(cassette, *args, **kwargs)
        cassette.record_mode = RecordMode.NONE

    patch.setattr(Cassette, "__init__", read_only)
    patch.setattr(Cassette, "write_protected", True)
    patch.setattr(Cassette, "_save", lambda cassette, force=False: None)
    patch.setattr(once, "must_record", lambda folder: False)
    patch.setattr(in_process.Recorder, "suspended", True)
    if find_spec("pytest_recording"):  # its mode `rewrite` deletes the file before vcrpy sees it
        from pytest_recording import _vcr, utils

        merge = utils.merge_kwargs
        for module in (_vcr, utils):
            patch.setattr(module, "merge_kwargs", lambda *given: merge(*given) | {"record_mode": "none"})


def _from_vcrpy(request: Request, stored: dict[str, Any]) -> Response:
    if "status_code" in stored:  # as older versions stored it for httpx
        status, body = stored["status_code"], body_bytes(stored["content"])
    else:
        status, body = stored["status"]["code"], vcr_body(stored["body"])
    response = imported(request, status, dict(stored["headers"]), body).response
    return replace(response, ending="clean")


def _for_vcrpy(request: Request, response: Response) -> dict[str, Any]:
    return {
        "status": {"code": response.status, "message": PHRASES.get(response.status, "Status")},
        "headers": {name: [value] for name, value in response.headers.items() if name not in _OF_THE_BYTES},
        "body": {"string": response.body},
        "url": request.url,
    }
