"""The grades that only a gateway can get. Where none applies, it is judged as a client is."""

from streamcorpus.judge.cell import Ruling
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Reading, Relayed, Transcript

_NATURAL = ("stop", "tool_call")
_INTERRUPTED = ("length", "filtered", "refusal", "paused")
_PASSED_ON = Ruling("pass", "passed_on")


def judge(scenario: Scenario, transcript: Transcript, relayed: Relayed) -> Ruling | None:
    outcome, out = transcript.outcome, relayed.came_out
    if scenario.turn is None:
        return _control(scenario, transcript, relayed)
    if scenario.response.ending == "hold" and not (out.ok and scenario.expectation.expect == "reject"):
        return _while_silent(relayed)
    later = transcript.after_damage()
    if any(each.role == "continuation" for each in later):
        return None
    if scenario.heals and any(each.role in ("repeat", "again") for each in later):
        # Two attempts in one stream can contradict each other, and most clients show both all the same.
        return Ruling("wrong_text", "wrong_after_retry") if _looks_finished(out) and not out.ok else None
    if relayed.unchanged and out.broken == relayed.went_in.broken:
        return _PASSED_ON
    if scenario.expectation.expect == "reject":
        return _on_a_fault(scenario, relayed)
    if outcome.ok and relayed.went_in.finish_class in _INTERRUPTED:
        return Ruling("wrong_text", "other_finish")
    if scenario.expectation.expect == "accept" and out.finish_class in _INTERRUPTED:
        return Ruling("wrong_text", "other_finish")
    return None


def _looks_finished(reading: Reading) -> bool:
    """To a client that reads the finish reason and checks nothing else."""
    return reading.finish_class in _NATURAL and not (reading.reports_error or reading.broken)


def _control(scenario: Scenario, transcript: Transcript, relayed: Relayed) -> Ruling | None:
    """A gateway is not blamed for an answer of a sort that it never asks a provider for."""
    outcome = transcript.outcome
    if scenario.subject.calls and not (relayed.takes_tools or outcome.tool_calls or transcript.turns[1:]):
        return Ruling("unscored", "tool_calls")
    if relayed.went_in.choices > 1 and not (outcome.ok and outcome.text == scenario.expectation.text):
        return Ruling("unscored", "other_answer")
    return None


def _while_silent(relayed: Relayed) -> Ruling:
    if relayed.held_back:
        return Ruling("held_back", "buffered", tolerated=True)
    if relayed.left_open:
        return Ruling("left_open", "kept_reading", tolerated=True)
    if relayed.held_back is None and relayed.left_open is None:
        return Ruling("unscored", "nothing_to_compare")
    return _PASSED_ON


def _on_a_fault(scenario: Scenario, relayed: Relayed) -> Ruling | None:
    went_in, out = relayed.went_in, relayed.came_out
    if out.ok and scenario.expectation.salvageable and out.chars == len(scenario.subject.text):
        return None
    # A finish that is made up after half a tool call fails the contract, and fools a client even so.
    if (out.ok and not went_in.ok) or (_looks_finished(out) and went_in.finish_class not in _NATURAL):
        return Ruling("forged", "natural_finish")
    was_loud = went_in.reports_error or (went_in.broken and went_in.finish_class is None)
    if was_loud and not (out.reports_error or out.broken):
        return Ruling("quieted", "quiet_end")
    return _PASSED_ON
