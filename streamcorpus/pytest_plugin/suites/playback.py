"""Answer the requests of one rerun. The scenario's play decides about streams; the first run, about the rest."""

import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from streamcorpus.core.model import Request, Response
from streamcorpus.dialects.registry import Dialects
from streamcorpus.judge.transcript import Outcome, Transcript
from streamcorpus.replay.play import Play
from streamcorpus.transport import hook


class Replayed(NamedTuple):
    request: Request
    response: Response


class Playback(hook.Tap):
    """As a tap, it sees whether an httpx client reads as far as the damage, and which code is reading then."""

    distance = -1

    def __init__(
        self,
        play: Play,
        dialects: Dialects,
        turns: list[Replayed],
        others: list[Replayed],
        offset: int,
        name_reader: Callable[[FrameType | None, str], str],
    ) -> None:
        self._play, self._dialects, self._turns, self._due = play, dialects, turns, list(others)
        self._streams = {each.response.body for each in turns}
        self._name_reader, self._thread = name_reader, threading.get_ident()
        self._unclaimed: Request | None = None  # it got the damage, and the tap has not seen its response yet
        self._is_reached = True
        self.offset, self.reader = offset, ""
        self.refused = False  # it made a request that nothing could answer, so an error that follows is our doing

    def answer(self, request: Request, recorded: Response | None) -> Response | None:
        if recorded is None or recorded.body not in self._streams:
            other = self._take_other(request, recorded)
            if recorded or other:
                return None if recorded else other
        play, before = self._play, len(self._play.asked)
        response = play.answer(request)
        if len(play.asked) == before:
            return response
        asked, turns = play.asked[-1], play.scenario.turns
        self.refused |= response.status >= 400 and response is not play.scenario.response
        if asked.turn is None or asked.turn >= len(self._turns):
            return recorded or response
        healthy = self._turns[asked.turn].response
        if asked.damaged:
            self._unclaimed = request
            self._look_for_reader(sys._current_frames().get(self._thread))  # our own server has another thread
            self._look_for_reader(sys._getframe())
            return replace(response, headers=healthy.headers | response.headers)
        if recorded and asked.role == "turn":
            return None
        return healthy if response is turns[asked.turn].response else response

    def _take_other(self, request: Request, recorded: Response | None) -> Response | None:
        """A request that carries on from a damaged answer misses its recording, and gets what the first run got."""
        for each in self._due:
            if each.response == recorded if recorded else self._kind(each.request) == self._kind(request):
                self._due.remove(each)
                return each.response
        return None

    def _kind(self, request: Request) -> object:
        dialect = self._dialects.asked_for(request)
        return request.method, urlsplit(request.url).path, dialect and dialect.streams(request)

    def _look_for_reader(self, frame: FrameType | None) -> None:
        self.reader = self._name_reader(frame, self.reader)

    def transcript(self, outcome: Outcome) -> Transcript:
        transcript = self._play.transcript(outcome)
        for asked in () if self._is_reached else transcript.asked:
            asked.damaged = False
        return transcript

    def __call__(self, client: Any, request: Any) -> hook.Listener:
        return _Reading(self, request)

    def claims(self, request: Any) -> bool:
        try:
            is_damaged = self._unclaimed is not None and self._unclaimed.body == request.content
        except RuntimeError:  # its body was streamed, and is gone
            return False
        if is_damaged:
            self._unclaimed, self._is_reached = None, False
        return is_damaged

    def reach(self) -> None:
        self._is_reached = True
        self._look_for_reader(sys._getframe())


class _Reading(hook.Listener):
    """vcrpy hands a body over in one piece. This holds back the damage until the client asks for more."""

    def __init__(self, playback: Playback, request: Any) -> None:
        self._playback, self._request, self._ahead = playback, request, playback.offset
        self._is_claimed = False

    def begin(self, response: Any) -> bool:
        self._is_claimed = response.status_code == 200 and self._playback.claims(self._request)
        return self._is_claimed

    def pass_on(self, chunk: bytes) -> Iterator[bytes]:
        ahead, self._ahead = self._ahead, self._ahead - len(chunk)
        if not 0 <= ahead < len(chunk):
            yield chunk
            return
        if ahead:
            yield chunk[:ahead]
        self._playback.reach()
        yield chunk[ahead:]

    def end(self, error: BaseException | None) -> None:
        if self._is_claimed and self._ahead >= 0:
            self._playback.reach()
