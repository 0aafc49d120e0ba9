"""The one place where a cell gets its grade.

The first rule: never blame a client for what it could not have known. Where the evidence does not
settle a cell, it is not scored, and the reason says why.
"""

import re

from streamcorpus.core.model import Expectation, Profile
from streamcorpus.judge import gateways, tools
from streamcorpus.judge.cell import Excuse, Ruling
from streamcorpus.judge.scenario import Control, Fields, Scenario
from streamcorpus.judge.transcript import Outcome, Transcript

_CAP = re.compile(r"length|max(?:output|completion|new)?tokens|tokenlimit|contextwindowexceeded|incomplete$|truncated")
_ERROR = re.compile(r"(?:error|errored|failed)$")
_PASSING_STATUSES = (408, 409, 429)


def excuse(expectation: Expectation, profile: Profile | None, claims: frozenset[str]) -> Excuse | None:
    """Why a cell cannot be scored, whatever the validator does."""
    if profile and profile not in claims:
        return "profile"
    if expectation.expect == "undetectable":
        return "undetectable"
    return expectation.needs if expectation.needs not in claims else None


def judge(scenario: Scenario, transcript: Transcript) -> Ruling:
    outcome, expected = transcript.outcome, scenario.expectation
    surplus = tools.against_control(scenario, tools.ran(scenario, transcript))[0] if scenario.turn is not None else []
    if surplus and scenario.control and not (transcript.ambiguous and asked_again(transcript)):
        again = any(tools.same_calls([surplus[0]], [each]) for each in scenario.control.ran)
        return Ruling("acted", "ran_again" if again else "other_arguments")
    if outcome.stopped == "still_retrying":
        return Ruling("unscored", outcome.stopped)
    if outcome.stopped:
        return Ruling("crashed" if outcome.stopped == "died" else "hung", outcome.stopped)
    if unsettled := _unsettled(scenario, transcript):
        return Ruling("unscored", unsettled)
    if outcome.crashed:
        return Ruling("crashed", "bug", tolerated=expected.expect != "accept")
    if transcript.relayed and (ruling := gateways.judge(scenario, transcript, transcript.relayed)):
        return ruling
    if not outcome.ok or _reported(scenario, outcome) == "error":
        if expected.expect == "accept":
            return Ruling("false_alarm", "refused", tolerated=scenario.sdk_refuses)
        return Ruling("pass", "reported" if outcome.ok else "rejected")
    ruling = _accepted(scenario, transcript)
    is_silent = ruling.grade == "missed" or (ruling.grade == "wrong_text" and expected.expect == "either")
    if is_silent and scenario.control and outcome.warnings - scenario.control.warnings:
        return Ruling("pass", "warned")
    return ruling


def asked_again(transcript: Transcript) -> bool:
    damaged = next((each.turn for each in transcript.asked if each.damaged), None)
    return any(each.role in ("repeat", "again") and each.turn == damaged for each in transcript.after_damage())


def repeated_in_vain(scenario: Scenario, transcript: Transcript) -> bool:
    """It sent the very same request after a token cap or an error that lasts."""
    status = scenario.response.status
    if not (scenario.expectation.capped or (400 <= status < 500 and status not in _PASSING_STATUSES)):
        return False
    first = next((each.request.body for each in transcript.asked if each.damaged), None)
    return any(each.role == "repeat" and each.request.body == first for each in transcript.after_damage())


def _unsettled(scenario: Scenario, transcript: Transcript) -> Excuse | None:
    if transcript.withheld:
        return "other_tools"
    if scenario.turn is None:
        return None
    if not (damaged := [each.request for each in transcript.asked if each.damaged]):
        return "not_reached"
    if "content-encoding" in scenario.response.headers and "gzip" not in damaged[0].headers.get("accept-encoding", ""):
        return "no_gzip"
    return None


def _reported(scenario: Scenario, outcome: Outcome) -> str | None:
    """The class of the finish reason that it returned, in any provider's or framework's spelling."""
    if not outcome.finish_reason:
        return None
    letters = re.sub(r"[^a-z]", "", outcome.finish_reason.lower())
    spelled = "length" if _CAP.search(letters) else "error" if _ERROR.search(letters) else None
    return scenario.subject.dialect.finish_classes.get(outcome.finish_reason, spelled)


def _accepted(scenario: Scenario, transcript: Transcript) -> Ruling:
    outcome, expected = transcript.outcome, scenario.expectation
    if any(each.role == "continuation" for each in transcript.asked):
        return Ruling("unscored", "continued")
    if scenario.turn is not None and scenario.heals and asked_again(transcript):
        if transcript.ambiguous:
            return Ruling("unscored", "ambiguous_repeat")
        if _recovered(scenario, transcript):
            return Ruling("pass", "recovered")
        return Ruling("wrong_text", "wrong_after_retry")
    if expected.expect == "reject":
        return _accepted_a_fault(scenario, transcript)
    if scenario.turn is None and has_own_result(transcript):
        return Ruling("pass", "accepted")
    if scenario.control and scenario.control.own_result:
        return _against_own_result(scenario, transcript, scenario.control)
    same_calls = outcome.tool_calls is None or tools.same_calls(outcome.tool_calls, expected.tool_calls)
    if outcome.text in (None, expected.text) and same_calls:
        is_blind = outcome.text is None and outcome.tool_calls is None and expected.expect == "either"
        return Ruling("unscored", "nothing_to_compare") if is_blind else Ruling("pass", "accepted")
    if expected.may_stop_at is not None and outcome.text in (None, expected.text[: expected.may_stop_at]):
        return Ruling("unscored", "early_finish")
    return Ruling("wrong_text", "other_calls" if outcome.text in (None, expected.text) else "other_text")


def has_own_result(transcript: Transcript) -> bool:
    """Its result is more than the text of one stream: an object, or the end of a conversation."""
    outcome = transcript.outcome
    has_run = bool(outcome.ran) or any(outcome.stubbed.values())
    return outcome.fields is not None or has_run or len({each.turn for each in transcript.turns}) > 1


def result_of(outcome: Outcome) -> Fields:
    if outcome.fields is not None:
        return outcome.fields
    calls = {"tool_calls": [list(tools.meaning(call)) for call in outcome.tool_calls]} if outcome.tool_calls else {}
    return calls if outcome.text is None else {"": outcome.text, **calls}


def _is_controls(result: Fields, control: Control) -> bool:
    return result.keys() <= control.paths and all(result.get(path) == value for path, value in control.result.items())


def _is_whole(scenario: Scenario, transcript: Transcript) -> bool:
    """Nothing of the healthy answer is missing from its result, or from what it ran."""
    outcome, control, healthy = transcript.outcome, scenario.control, scenario.subject
    if control and control.own_result:
        missing = tools.against_control(scenario, tools.ran(scenario, transcript))[1]
        return not missing and _is_controls(result_of(outcome), control)
    same_calls = outcome.tool_calls is None or tools.same_calls(outcome.tool_calls, healthy.calls)
    return same_calls and outcome.text in (None, healthy.text)


def _recovered(scenario: Scenario, transcript: Transcript) -> bool:
    control = scenario.control
    if _is_whole(scenario, transcript):
        return True
    if not (control and control.own_result and any(each.role == "again" for each in transcript.asked)):
        return False
    # It told the model what went wrong, so its conversation is longer than the control's, and may show it.
    result = result_of(transcript.outcome)
    if isinstance(text := result.get(""), str):
        return bool(last := scenario.turns[-1].text.strip()) and text.rstrip().endswith(last)
    return all(value in result.values() for value in control.result.values())


def _accepted_a_fault(scenario: Scenario, transcript: Transcript) -> Ruling:
    outcome, expected, control = transcript.outcome, scenario.expectation, scenario.control
    if expected.capped and _reported(scenario, outcome) == "length":
        return Ruling("pass", "reported")
    own_result = bool(control and control.own_result)
    shows_answer = bool(outcome.text or outcome.tool_calls) or (own_result and bool(control and control.ran))
    lost_nothing = (shows_answer or outcome.fields is not None) and _is_whole(scenario, transcript)
    if expected.salvageable and lost_nothing:
        return Ruling("pass", "salvaged")
    if lost_nothing:
        return Ruling("missed", "lost_nothing")
    in_field = control and control.finish_reason and outcome.finish_reason != control.finish_reason
    return Ruling("missed", "in_field" if in_field and _reported(scenario, outcome) in (None, "length") else "silent")


def _against_own_result(scenario: Scenario, transcript: Transcript, control: Control) -> Ruling:
    expected, healthy, result = scenario.expectation, scenario.subject, result_of(transcript.outcome)
    if _is_whole(scenario, transcript):
        is_blind = not control.result and not control.ran and expected.expect == "either"
        return Ruling("unscored", "nothing_to_compare") if is_blind else Ruling("pass", "accepted")
    if expected.may_stop_at is not None:
        return Ruling("unscored", "early_finish")
    if tools.against_control(scenario, tools.ran(scenario, transcript))[1]:
        return Ruling("wrong_text", "other_calls")
    if (expected.text, expected.tool_calls) != (healthy.text, healthy.calls):  # the variant itself changed the answer
        own = control.result.get("")
        if (
            not (isinstance(own, str) and healthy.text and own.count(healthy.text) == 1)
            or expected.text == healthy.text
        ):
            return Ruling("unscored", "nothing_to_compare")
        if result.get("") == own.replace(healthy.text, expected.text):
            return Ruling("pass", "accepted")
    return Ruling("wrong_text", "other_text" if "" in result else "other_result")
