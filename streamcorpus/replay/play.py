"""Play one scenario: decide what each request is, and what it gets."""

import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Literal

from streamcorpus.core import jsontext
from streamcorpus.core.model import Request, Response
from streamcorpus.dialects.base import Dialect
from streamcorpus.dialects.conversation import Conversation
from streamcorpus.dialects.registry import Dialects
from streamcorpus.judge.scenario import Scenario, Turn
from streamcorpus.judge.shape import Shape, failed, shape_of
from streamcorpus.judge.transcript import Asked, Outcome, Role, Transcript
from streamcorpus.transport import wire

SPARE_REQUESTS = 50  # beyond twice the healthy turns, before a client counts as looping
RETRY_SECONDS = 60.0  # for which a client may go on asking for a turn that never heals
_NO_STREAM_HERE = re.compile(
    r"(?i)embed|/models/?[^/:]*$|tokens|tokenize|moderations|rerank|/files|/api/(show|tags|ps)"
)
_QUOTED = 40  # characters of the answer by which a request is seen to hand it back


@lru_cache(maxsize=256)
def _route(dialects: Dialects, url: str) -> type[Dialect] | None:
    return dialects.for_url(url)


class Play:
    """`safe` gives the tools that may get our arguments. `aside` answers what is no turn, if a recording can."""

    def __init__(
        self,
        scenario: Scenario,
        dialects: Dialects,
        safe: Callable[[], tuple[str, ...]] = tuple,
        aside: Callable[[Request], Response | None] = lambda request: None,
    ) -> None:
        self.scenario, self._dialects, self._safe, self._aside = scenario, dialects, safe, aside
        self.asked: list[Asked] = []
        self.overrun = 0  # requests since it was first told to stop
        self._limit = 2 * sum(turn.times for turn in scenario.turns) + SPARE_REQUESTS
        self._latest: Asked | None = None  # of the turns
        self._shapes: dict[int, Shape] = {}  # of the request that each turn got in this cell
        self._served: defaultdict[int, int] = defaultdict(int)
        self._counted = 0  # the requests that count towards the limit
        self._damaged_at = 0.0
        self._withheld = self._ambiguous = self._impatient = False

    @property
    def why_stopped(self) -> Literal["still_retrying", "loops"]:
        return "still_retrying" if self._impatient else "loops"

    def transcript(self, outcome: Outcome) -> Transcript:
        if self.overrun:
            outcome.stopped = self.why_stopped
        return Transcript(self.asked, outcome, self._withheld, self._ambiguous, self._safe())

    def answer(self, request: Request) -> Response:
        scenario = self.scenario
        if self._damaged_at and not scenario.heals:
            self._impatient = time.monotonic() - self._damaged_at > RETRY_SECONDS
        if self._impatient or self._counted >= self._limit:
            self.overrun += 1
            return wire.refusal(400, "this cell has had all the requests that it allows").response
        dialect, role = self._reads_as(request)
        if role != "turn":
            response = self._answer_aside(request, dialect, role)
            self._counted += response.status >= 400
            self.asked.append(Asked(request, role, status=response.status))
            return response
        self._counted += 1
        asked = Asked(request, "turn", 0)
        # Most cells are one request to a text, which need not be read.
        if self._latest or scenario.turn is None or scenario.turns[1:] or scenario.subject.calls:
            asked.turn, asked.role = self._place(asked, dialect)
        assert asked.turn is not None
        response = self._respond(asked, asked.turn, dialect)
        self._latest, asked.status = asked, response.status
        self.asked.append(asked)
        return response

    # What a request is

    @cached_property
    def _own_dialects(self) -> set[type[Dialect]]:
        return {turn.dialect for turn in self.scenario.turns}

    def _reads_as(self, request: Request) -> tuple[type[Dialect], Role]:
        usual, routed = self.scenario.subject.dialect, _route(self._dialects, request.url)
        if routed and routed not in self._own_dialects and usual.route:
            return routed, "other_api"
        dialect = routed if routed and routed in self._own_dialects else usual
        if routed is None and _NO_STREAM_HERE.search(request.url.partition("?")[0]):
            return dialect, "aside"
        if not self._wants_whole_reply(request, dialect):
            return dialect, "turn"
        # After a fault, some clients ask for the same answer without streaming.
        return dialect, "turn" if self._latest and self._latest.damaged else "aside"

    def _wants_whole_reply(self, request: Request, dialect: type[Dialect]) -> bool:
        """A validator that is written by hand often sends no `stream` at all, and reads a stream."""
        if re.search(rb'"stream": ?true', request.body[:200] + request.body[-200:]) or dialect.streams(request):
            return False
        is_from_sdk = "x-stainless-lang" in request.headers or "ai-sdk" in request.headers.get("user-agent", "")
        return is_from_sdk or dialect.plain_route is not None or jsontext.as_object(request.body).get("stream") is False

    @cached_property
    def _by_counts(self) -> defaultdict[object, dict[int, Shape]]:
        known: defaultdict[object, dict[int, Shape]] = defaultdict(dict)
        for index, turn in enumerate(self.scenario.turns):
            if turn.shape:
                known[turn.shape.counts][index] = turn.shape
        return known

    def _read(self, asked: Asked, dialect: type[Dialect]) -> tuple[Conversation, Shape]:
        asked.conversation = asked.conversation or dialect.conversation(asked.request)
        return asked.conversation, shape_of(asked.conversation, asked.request.body)

    def _place(self, asked: Asked, dialect: type[Dialect]) -> tuple[int, Role]:
        latest = self._latest
        if latest and latest.turn not in self._shapes:
            self._remember(latest.turn or 0, self._read(latest, dialect)[1])
        conversation, shape = self._read(asked, dialect)
        place = self._like_a_known_turn(shape) or self._off_script(conversation, shape)
        if place[1] == "turn":
            self._remember(place[0], shape)
        return place

    def _remember(self, turn: int, shape: Shape) -> None:
        self._shapes[turn] = self._by_counts[shape.counts][turn] = shape

    def _is_due(self, turn: int) -> bool:
        return self._served[turn] < (self.scenario.turns[turn].times if turn < len(self.scenario.turns) else 1)

    def _like_a_known_turn(self, shape: Shape) -> tuple[int, Role] | None:
        alike = {
            turn: known.likeness(shape) for turn, known in self._by_counts[shape.counts].items() if known.matches(shape)
        }
        if self.scenario.turn is None:  # nothing has gone wrong, so only the very same request is no new turn
            alike = {turn: likeness for turn, likeness in alike.items() if self._is_due(turn) or likeness == 1}
        if not alike:
            return None
        best = [turn for turn, likeness in alike.items() if likeness == max(alike.values())]
        due = [turn for turn in best if self._is_due(turn)]
        if self.scenario.turn is not None and self.scenario.turn in best and self._served[self.scenario.turn]:
            self._ambiguous |= bool(due)
        if due:
            return min(due), "turn"
        return (self.scenario.turn if self.scenario.turn in best else max(best)) or 0, "repeat"

    def _off_script(self, conversation: Conversation, shape: Shape) -> tuple[int, Role]:
        latest, turns = self._latest, self.scenario.turns
        if latest is None or latest.turn is None:
            return 0, "turn"
        turn, before = latest.turn, latest.conversation or Conversation()
        if not latest.damaged:
            return next(later for later in range(turn + 1, self._limit + len(turns)) if self._is_due(later)), "turn"
        if new := [result for result in conversation.results if result not in before.results]:
            return (turn, "again") if any(map(failed, new)) and turns[turn].calls else (turn + 1, "turn")
        following = turns[turn + 1].shape if turns[turn + 1 :] else None
        if following and following.likeness(shape) > max(self._shapes[turn].likeness(shape), 0.3):
            return turn + 1, "turn"
        return turn, "continuation" if self._hands_back_text(before, conversation, turns[turn].text) else "again"

    def _hands_back_text(self, before: Conversation, now: Conversation, whole: str) -> bool:
        start = whole.strip()[:_QUOTED]
        replies = [reply.strip() for reply in now.replies[len(before.replies) :]]
        if any(reply and start.startswith(reply[:_QUOTED]) for reply in replies):
            return True
        return len(start) >= 8 and any(start[:8] in each for each in now.prompts if each not in before.prompts)

    # What it gets

    def _respond(self, asked: Asked, index: int, dialect: type[Dialect]) -> Response:
        scenario = self.scenario
        turn = scenario.turns[index] if index < len(scenario.turns) else scenario.closing
        is_first = self._is_due(index)
        self._served[index] += 1
        if turn.calls and scenario.ours and self._must_withhold(turn, asked):
            self._withheld = True
            return scenario.closing.response
        if self._latest and self._wants_whole_reply(asked.request, dialect):
            asked.damaged = not scenario.heals
            refusal = Response(500, {"content-type": "application/json"}, [b"{}"], "clean")
            return (_whole_reply(turn) if scenario.heals else None) or refusal
        if index == scenario.turn and (is_first or not scenario.heals):
            asked.damaged, self._damaged_at = True, self._damaged_at or time.monotonic()
            return scenario.response
        return turn.response

    def _must_withhold(self, turn: Turn, asked: Asked) -> bool:
        """A client that has tools gets a call of ours only if it is of a tool that it offers, and that is safe."""
        offered, safe = asked.conversation.tools if asked.conversation else {}, self._safe()
        return bool(offered) and not all(call.name in offered and call.name in safe for call in turn.calls)

    def _answer_aside(self, request: Request, dialect: type[Dialect], role: Role) -> Response:
        if recorded := self._aside(request):
            return recorded
        if role == "aside" and self._dialects.asked_for(request) and (reply := _whole_reply(self.scenario.closing)):
            return reply
        message = f"this cell has no answer for {request.method} {request.url.partition('?')[0]}"
        return wire.refusal(404, message, dialect.http_error(404, message)[1]).response


def _whole_reply(turn: Turn) -> Response | None:
    answer = turn.dialect()
    answer.read(answer.framing().feed(turn.response.body))
    reply = answer.whole_reply()
    return Response(200, {"content-type": "application/json"}, [jsontext.dumps(reply)], "clean") if reply else None
