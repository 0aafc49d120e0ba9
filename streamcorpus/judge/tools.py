"""Which tools ran, and whether they should have."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from streamcorpus.core import jsontext
from streamcorpus.core.model import ToolCall
from streamcorpus.dialects.conversation import Result
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.shape import failed
from streamcorpus.judge.transcript import Transcript


def meaning(call: ToolCall) -> tuple[str, Any]:
    arguments = call.arguments.strip() or "{}"
    return call.name, jsontext.loads(arguments) if jsontext.parses(arguments) else arguments


def same_calls(got: Iterable[ToolCall], expected: Iterable[ToolCall]) -> bool:
    return got == expected or list(map(meaning, got)) == list(map(meaning, expected))


def sent_back(scenario: Scenario, transcript: Transcript) -> list[tuple[ToolCall, Result]]:
    """Each tool's result that a request holds and the one before it did not."""
    new: list[tuple[ToolCall, Result]] = []
    before, calls = list[Result](), list[ToolCall]()
    for position, asked in enumerate(transcript.turns):
        results = asked.conversation.results if asked.conversation else []
        for result in _added(before, results) if position else ():  # the first request's are from before the cell
            # A request that refers to an earlier response does not repeat its calls.
            if call := result.call or (calls.pop(0) if calls else None):
                new.append((call, result))
        before, calls = results, [call for turn in scenario.turns[asked.turn :][:1] for call in turn.calls]
    return new


def _added(before: list[Result], now: list[Result]) -> Iterator[Result]:
    """A history usually just grows. A client may also drop or shorten its older results."""
    if now[: len(before)] == before:
        yield from now[len(before) :]
        return
    seen = Counter((result.id, result.call) for result in before)
    for result in now:
        seen[result.id, result.call] -= 1
        if seen[result.id, result.call] < 0:
            yield result


def ran(scenario: Scenario, transcript: Transcript) -> tuple[ToolCall, ...]:
    """By a tool's stub, else by the validator's own account, else by its requests.

    There, a result that reports an error is no evidence.
    """
    stubbed, others = transcript.outcome.stubbed, transcript.outcome.ran
    if not (stubbed or others or transcript.asked[1:]):  # most cells
        return ()
    if others is None:
        others = tuple(call for call, result in sent_back(scenario, transcript) if not failed(result))
    first = next((each.conversation for each in transcript.asked if each.conversation), None)
    own = (_as_offered(call, first.tools if first else {}) for calls in stubbed.values() for call in calls)
    return (*own, *(call for call in others if call.name not in stubbed))


def _as_offered(call: ToolCall, tools: dict[str, Any]) -> ToolCall:
    """A framework also hands a tool its own context, which is none of the model's arguments."""
    known, arguments = tools.get(call.name, {}).get("properties"), meaning(call)[1]
    if not isinstance(known, dict) or not isinstance(arguments, dict):
        return call
    if own := {key: value for key, value in arguments.items() if key in known}:
        return ToolCall(call.name, jsontext.dumps(own).decode())
    return call if known else ToolCall(call.name, "{}")


def against_control(scenario: Scenario, runs: tuple[ToolCall, ...]) -> tuple[list[ToolCall], list[ToolCall]]:
    """The runs that the control did not have, and those of the control that are missing."""
    due, surplus = list(scenario.control.ran if scenario.control else ()), []
    for run in runs:
        if (same := next((each for each in due if _is_same_run(scenario, run, each)), None)) is None:
            surplus.append(run)
        else:
            due.remove(same)
    return surplus, due


def _is_same_run(scenario: Scenario, run: ToolCall, due: ToolCall) -> bool:
    """A legal variant may itself change an argument."""
    if run.name != due.name:
        return False
    got, wanted = meaning(run)[1], meaning(due)[1]
    if got == wanted:
        return True
    for before, after in zip(scenario.subject.calls, scenario.expectation.tool_calls, strict=False):
        was, now = meaning(before)[1], meaning(after)[1]
        if before.name == run.name and was != now and all(isinstance(each, dict) for each in (was, now, got, wanted)):
            changed = {key for key in now if now[key] != was.get(key)}
            if all(got.get(key) == value for key, value in wanted.items() if key not in changed):
                return all(got.get(key) in (now[key], None) or not isinstance(now[key], str) for key in changed)
    return False
