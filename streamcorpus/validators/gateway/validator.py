"""Send one scenario through a gateway, and have the contract read both sides."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping

from streamcorpus.contract.checker import Checker
from streamcorpus.contract.verdict import Verdict
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import QUIET_ENDINGS, Request, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.outline import Outline
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing import Sse
from streamcorpus.framing.coding import inflate
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Outcome, Reading, Relayed, Transcript
from streamcorpus.replay.play import Play
from streamcorpus.validators.gateway.client import Call
from streamcorpus.validators.gateway.routes import Route
from streamcorpus.validators.gateway.upstream import Line, Upstream

CLAIMS = frozenset({"http", "tool_calls", "timeout", "total_timeout"})
_POLL_SECONDS = 0.05
_LEAST_GRACE = 0.5  # seconds that it gets to pass an event on, or to hang up
_PAUSES = (0.05, 0.5, 1.5)  # before each further try of a request that did not reach us
_BACKOFF_GROWS = 2.5
_TAIL = 400


class Gateway:
    """Safe to call from many threads. `check` raises if the gateway has died, or the run is over."""

    def __init__(
        self,
        url: str,
        known: Mapping[str, str],
        routes: Iterable[Route],
        upstream: Upstream,
        dialects: Dialects,
        check: Callable[[], None],
        tools: tuple[str, ...],
        aside: Callable[[Request], Response | None],
    ) -> None:
        self._url, self._known, self._upstream, self._dialects, self._check = url, known, upstream, dialects, check
        self._routes, self._tools, self._aside = {route.upstream: route for route in routes}, tools, aside
        self._recent = deque([0.0], maxlen=16)  # the seconds that cells took
        self._last_fault: str | None = None
        self._has_hung = False

    def relay(self, scenario: Scenario, deadline: float) -> Transcript:
        """`deadline` is for how many seconds it may take after its latest request."""
        transcript = self._reached(scenario, deadline)
        if transcript.outcome.stopped == "no_answer" and not self._has_hung:  # it may be a long backoff
            transcript = self._reached(scenario, 3 * deadline)
            self._has_hung |= transcript.outcome.stopped == "no_answer"
        return transcript

    def _reached(self, scenario: Scenario, deadline: float) -> Transcript:
        """A request can fail before it reaches us while a gateway warms up, or on a connection that a cell broke."""
        unmarked, transcript = self._upstream.unmarked, self._attempt(scenario, deadline)
        for pause in _PAUSES:
            if transcript.asked or (transcript.outcome.stopped and pause != _PAUSES[0]):
                break
            time.sleep(pause)
            transcript = self._attempt(scenario, deadline)
        if transcript.asked:
            return transcript
        if scenario.turn is not None:
            after = f" after a fault such as {self._last_fault}" if self._last_fault else ""
            raise StreamcorpusError(
                f"it stopped serving{after}, so no later cell is graded. It no longer asks its upstream, and"
                f" {transcript.outcome.why or 'answers by itself'}; turn off its cooldowns, rate limits and caches"
            )
        if self._upstream.unmarked > unmarked:
            transcript.outcome = Outcome(False, why="it asked its upstream without the prompt that it was given")
        transcript.relayed = None
        return transcript

    def _attempt(self, scenario: Scenario, deadline: float) -> Transcript:
        route, response = self._routes[scenario.turns[0].dialect], scenario.response
        sent = inflate(response.body)[0] if "content-encoding" in response.headers else response.body
        is_silent = response.ending == "hold"
        ending = None if is_silent or response.ending in QUIET_ENDINGS else response.ending
        went_in, _ = self._read(scenario.subject.dialect, response.status, sent, ending)
        play, started = Play(scenario, self._dialects, lambda: self._tools, self._aside), time.monotonic()
        held_back = left_open = None
        with self._upstream.line(play) as line:
            call = Call(self._url, route.request(self._known, line.prompt))
            try:
                deadline += len(sent) / limits.MIB
                in_time = self._wait(call, line, deadline, lambda: bool(line.held), len(sent))
                if line.held:
                    held_back, left_open = self._watch_silence(scenario, route, call, line, went_in)
            finally:
                call.close()
        self._check()
        if len(play.asked) == 1 and in_time and not is_silent:
            self._recent.append(time.monotonic() - started)
        if play.asked and (went_in.reports_error or (went_in.broken and not self._last_fault)):
            self._last_fault = scenario.id
        body = call.body
        came_out, verdict = self._read(route.serves, call.status or 200, body, call.error)
        outcome = _outcome(verdict, call)
        if not in_time and not verdict.sentinel:
            outcome = Outcome(False, why=f"gave no answer in {deadline:.0f} seconds", stopped="no_answer")
        unchanged = (call.status, body) == (response.status, sent) and route.serves is route.upstream
        transcript = play.transcript(outcome)
        tail = body[-_TAIL:] or b"(nothing)"
        transcript.relayed = Relayed(went_in, came_out, tail, unchanged, route.takes_tools, held_back, left_open)
        return transcript

    def _wait(self, call: Call, line: Line, seconds: float, until: Callable[[], bool], sent: int = 0) -> bool:
        """For the response to end, or for `until`. False if neither happens in time."""
        while not (call.over or until()):
            self._check()
            is_late = time.monotonic() > line.last_asked + seconds + _BACKOFF_GROWS * line.longest_pause
            if is_late or line.play.overrun > 1 or call.size > 64 * limits.MIB + 20 * sent:
                return False
            call.read(_POLL_SECONDS)
        return True

    def _watch_silence(
        self, scenario: Scenario, route: Route, call: Call, line: Line, went_in: Reading
    ) -> tuple[bool | None, bool | None]:
        """Whether it holds back text, and whether it reads on when we leave.

        A cell has one grade. So where a dialect has heartbeats, the cells with them show the second, and the others
        the first.
        """
        if not went_in.chars:
            return None, None
        grace, dialect, response = _LEAST_GRACE + 3 * max(self._recent.copy()), route.upstream, scenario.response

        def has_caught_up() -> bool:
            return self._read(route.serves, 200, call.body, None)[0].chars >= went_in.chars

        held_back = not self._wait(call, line, grace, has_caught_up)
        sees_leaving = response.pulse or dialect.framing is not Sse
        healthy = Outline(scenario.subject.response.body, dialect).frames if sees_leaving else []
        is_between_events = any(frame.end == len(response.body) for frame in healthy)
        deltas = [frame.raw for frame in healthy if frame.role == "delta" and frame.carries("text")]
        left_open = None
        if deltas and is_between_events and not (call.over or went_in.finish_class):
            call.close()
            left_open = self._upstream.is_still_read(line, deltas, grace)
        return None if response.pulse else held_back, left_open

    def _read(self, dialect: type[Dialect], status: int, body: bytes, error: str | None) -> tuple[Reading, Verdict]:
        checker = Checker(_dialects=self._dialects, dialect=dialect.name, status=status)
        checker.feed(body)
        verdict = checker.finish(ConnectionError(error) if error else None)
        finish = verdict.finish_class or ("stop" if verdict.sentinel and not dialect.has_finish else None)
        reports_error = not 200 <= status < 300 or verdict.why == "provider_error"
        reading = Reading(verdict.ok, finish, reports_error, bool(error), verdict.chars, len(verdict.choices))
        return reading, verdict


def _outcome(verdict: Verdict, call: Call) -> Outcome:
    if verdict.ok:
        return Outcome(True, verdict.text, verdict.finish_reason, verdict.tool_calls)
    if not call.status:
        why = f"sent no response ({call.error})"
    elif call.status >= 300:
        why = f"answered with status {call.status}: {' '.join(call.body[:300].decode(errors='replace').split())}"
    else:
        why = f"sent a stream that the contract rejects: {verdict.detail}"
    return Outcome(False, verdict.text, verdict.finish_reason, verdict.tool_calls, why)
