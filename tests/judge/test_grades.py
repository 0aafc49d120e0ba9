"""The judge alone: a real variant, and what a client might have done with it."""

import pytest
from msgspec.structs import replace

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Expectation, Request, Response, ToolCall
from streamcorpus.judge import grades
from streamcorpus.judge.cell import FINDINGS
from streamcorpus.judge.control import control_of
from streamcorpus.judge.gate import Gate
from streamcorpus.judge.transcript import Asked, Outcome, Transcript
from streamcorpus.matrix.subject import Script, Subject
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.catalogue import Selection
from tests.streams import shipped

TEXT = "openai-chat/text"
CALL = "openai-chat/tool-call"
CUT, CAP, LEGAL = "cut-at-event:after-first-delta", "length-stop:after-first-delta", "rechunk:one-piece"
WHOLE = catalogue.find([shipped(TEXT)], DEFAULT, f"{TEXT}:control:whole:clean").text
LISBON, LIS = ToolCall("weather", '{"city":"Lisbon"}'), ToolCall("weather", '{"city":"Lis"}')


def scenario(damage, source=TEXT, control=None, **label):
    """`control` is its outcome on the healthy stream, and `label` changes the expectation."""
    exchange = shipped(source)
    script = Script(Subject(source, (exchange,), ours=True), DEFAULT, Selection())
    made = script.scenario(0, catalogue.find([exchange], DEFAULT, f"{source}:{damage}:clean"))
    if control:
        healthy = script.scenario(0, script.stream(0).whole)
        made.control = control_of(healthy, Transcript([Asked(Request(), "turn", 0)], control))
    return replace(made, expectation=replace(made.expectation, **label))


def transcript(outcome, *later, request=None, **more):
    first = Asked(request or Request(), "turn", 0, damaged=True)
    return Transcript([first, *(Asked(Request(), role, 0) for role in later)], outcome, **more)


def ruled(*given, **more):
    return ":".join(grades.judge(given[0], transcript(*given[1:], **more))[:2])


@pytest.mark.parametrize(
    ("damage", "outcome", "ruling"),
    [
        (CAP, Outcome(True, "x", "stop"), "missed:silent"),
        (CUT, Outcome(True, "", "length"), "missed:silent"),
        (CUT, Outcome(True), "missed:silent"),
        (CUT, Outcome(True, WHOLE), "missed:lost_nothing"),
        (CUT, Outcome(False), "pass:rejected"),
        (CUT, Outcome(False, stopped="died"), "crashed:died"),
        (CUT, Outcome(False, stopped="loops"), "hung:loops"),
        (CUT, Outcome(False, stopped="still_retrying"), "unscored:still_retrying"),
        ("drop-sentinel:terminal", Outcome(True, "x"), "wrong_text:other_text"),
        ("drop-sentinel:terminal", Outcome(True, WHOLE), "pass:accepted"),
        ("drop-sentinel:terminal", Outcome(True), "unscored:nothing_to_compare"),
        ("drop-sentinel:terminal", Outcome(False), "pass:rejected"),
        (LEGAL, Outcome(True), "pass:accepted"),
        (LEGAL, Outcome(False), "false_alarm:refused"),
        (LEGAL, Outcome(True, WHOLE, "error"), "false_alarm:refused"),
        (LEGAL, Outcome(True, WHOLE, tool_calls=(LISBON,)), "wrong_text:other_calls"),
    ],
)
def test_one_request(damage, outcome, ruling):
    assert ruled(scenario(damage), outcome) == ruling


def test_tool_calls_are_compared_by_their_meaning():
    assert ruled(scenario(LEGAL, CALL), Outcome(True, "", tool_calls=(LISBON,))) == "pass:accepted"
    assert ruled(scenario(LEGAL, CALL), Outcome(True, "", tool_calls=())) == "wrong_text:other_calls"
    assert ruled(scenario(CUT, CALL), Outcome(True, "", tool_calls=(LIS,))) == "missed:silent"


@pytest.mark.parametrize("source", [TEXT, "anthropic/text", "gemini-sse/text", "ollama/text"])
def test_a_reported_error_or_cap_passes_in_every_dialect_and_spelling(source):
    assert ruled(scenario(CUT, source), Outcome(True, "x", "error")) == "pass:reported"
    for spelling in ("length", "max_tokens", "MAX_TOKENS", "max_output_tokens", "FinishReason.MAX_TOKENS"):
        assert ruled(scenario(CAP, source), Outcome(True, "x", spelling)) == "pass:reported"


def test_only_a_warning_that_the_control_lacked_counts():
    usual, new = frozenset({"UserWarning at a.py:1"}), frozenset({"UserWarning at a.py:2"})
    control = Outcome(True, WHOLE, warnings=usual)
    assert ruled(scenario(CUT, control=control), Outcome(True, "x", warnings=usual)) == "missed:silent"
    assert ruled(scenario(CUT, control=control), Outcome(True, "x", warnings=new)) == "pass:warned"
    assert ruled(scenario(CUT, control=control, expect="either"), Outcome(True, "x", warnings=new)) == "pass:warned"
    assert ruled(scenario(LEGAL, control=control), Outcome(True, "x", warnings=new)) == "wrong_text:other_text"


def test_a_miss_that_shows_in_a_field_is_told_apart():
    cut = scenario(CUT, control=Outcome(True, WHOLE, "stop"))
    assert ruled(cut, Outcome(True, "x", None)) == "missed:in_field"
    assert ruled(cut, Outcome(True, "x", "stop")) == ruled(cut, Outcome(True, "x", "tool_calls")) == "missed:silent"


def test_an_early_finish_or_a_salvage_excuses_one_text_only():
    early, salvageable = scenario(LEGAL, may_stop_at=5), scenario(CUT, salvageable=True)
    assert ruled(early, Outcome(True, WHOLE[:5])) == "unscored:early_finish"
    assert ruled(early, Outcome(True, WHOLE[:6])) == "wrong_text:other_text"
    assert ruled(salvageable, Outcome(True, WHOLE)) == "pass:salvaged"
    assert ruled(salvageable, Outcome(True, WHOLE[:-1])) == ruled(salvageable, Outcome(True)) == "missed:silent"


def test_gzip_is_held_only_against_a_client_that_offered_it():
    zipped = replace(scenario(LEGAL), response=Response(200, {"content-encoding": "gzip"}, [b""], "clean"))
    assert ruled(zipped, Outcome(False)) == "unscored:no_gzip"
    assert ruled(zipped, Outcome(False), request=Request(headers={"accept-encoding": "gzip"})) == "false_alarm:refused"


def test_asking_again():
    cut = scenario(CUT)
    assert ruled(cut, Outcome(True, WHOLE), "repeat") == ruled(cut, Outcome(True, WHOLE), "again") == "pass:recovered"
    assert ruled(cut, Outcome(True, WHOLE[:4] + WHOLE), "repeat") == "wrong_text:wrong_after_retry"
    assert ruled(cut, Outcome(True, "x"), "continuation") == "unscored:continued"
    assert ruled(cut, Outcome(True, "x"), "repeat", ambiguous=True) == "unscored:ambiguous_repeat"
    assert ruled(replace(cut, heals=False), Outcome(True, "x"), "repeat") == "missed:silent"


def test_what_was_never_put_to_the_client_is_not_scored():
    assert ruled(scenario(CUT), Outcome(True), withheld=True) == "unscored:other_tools"
    assert grades.judge(scenario(CUT), Transcript([Asked(Request(), "turn", 0)], Outcome(True))).reason == "not_reached"


@pytest.mark.parametrize(("status", "in_vain"), [(400, True), (401, True), (408, False), (429, False), (500, False)])
def test_a_repeat_is_in_vain_after_a_cap_or_an_error_that_lasts(status, in_vain):
    failing = replace(scenario(CUT), response=Response(status, {}, [], "clean"))
    assert grades.repeated_in_vain(failing, transcript(Outcome(False), "repeat")) == in_vain
    assert grades.repeated_in_vain(scenario(CAP), transcript(Outcome(False), "repeat"))
    assert not grades.repeated_in_vain(scenario(CAP), transcript(Outcome(False), "again"))


def test_a_tool_that_ran_otherwise_is_the_worst_even_if_the_client_then_raised():
    control = Outcome(True, "ok", ran=(LISBON,))
    cut, legal = scenario(CUT, CALL, control), scenario(LEGAL, CALL, control)
    assert ruled(cut, Outcome(False, ran=(LIS,))) == "acted:other_arguments"
    assert ruled(cut, Outcome(True, "ok", ran=(LISBON, LISBON)), "repeat") == "acted:ran_again"
    assert ruled(cut, Outcome(True, "ok", ran=(LISBON,)), "repeat") == "pass:recovered"
    assert ruled(cut, Outcome(True, "ok", ran=())) == "missed:silent"
    assert ruled(legal, Outcome(True, "ok", ran=())) == "wrong_text:other_calls"
    assert ruled(legal, Outcome(True, "other", ran=(LISBON,))) == "wrong_text:other_text"
    assert ruled(legal, control) == "pass:accepted"


def test_an_object_is_compared_with_the_controls():
    control = Outcome(True, fields={"country": "Portugal"})
    assert ruled(scenario(LEGAL, control=control), control) == "pass:accepted"
    assert ruled(scenario(CUT, control=control), control) == "missed:lost_nothing"
    for fields in ({"country": "Port"}, {"country": "Portugal", "more": 1}):
        assert ruled(scenario(LEGAL, control=control), Outcome(True, fields=fields)) == "wrong_text:other_result"


def test_only_two_findings_of_a_client_are_tolerated():
    def tolerated(made, outcome):
        return grades.judge(made, transcript(outcome)).tolerated

    bug = Outcome(False, crashed=True)
    assert tolerated(scenario(CUT), bug) and not tolerated(scenario(LEGAL), bug)
    assert not tolerated(scenario(CUT), Outcome(False, stopped="died"))
    assert tolerated(replace(scenario(LEGAL), sdk_refuses=True), Outcome(False))
    assert not tolerated(scenario(LEGAL), Outcome(False))


def test_a_need_or_a_profile_must_be_claimed():
    needy = Expectation("reject", "why", needs="json")
    assert [grades.excuse(needy, None, frozenset(claims)) for claims in ((), ("json",))] == ["json", None]
    assert grades.excuse(needy, "no-sentinel", frozenset({"json"})) == "profile"
    assert grades.excuse(Expectation("undetectable", "why"), None, frozenset()) == "undetectable"


def test_the_gate():
    assert all(Gate().fails(grade, False) and not Gate().fails(grade, True) for grade in FINDINGS)
    assert Gate("Crashed").fails("crashed", True) and not Gate().fails("unscored", False)
    with pytest.raises(StreamcorpusError, match="did you mean 'crashed'"):
        Gate(["crashd"])


def test_a_result_that_wraps_the_answer():
    def wrapped(text):
        return Outcome(True, f"Answer: {text}.", ran=(LISBON,))

    changed, early = (scenario(LEGAL, control=wrapped(WHOLE), **label) for label in ({"text": "B"}, {"may_stop_at": 1}))
    assert [ruled(changed, wrapped(text)) for text in "BC"] == ["pass:accepted", "wrong_text:other_text"]
    assert ruled(early, wrapped("C")) == "unscored:early_finish"
    unrelated = scenario(LEGAL, control=wrapped("a summary"), text="B")
    assert ruled(unrelated, wrapped("another")) == "unscored:nothing_to_compare"


def test_telling_the_model_of_the_fault_may_lengthen_the_result():
    cut = scenario(CUT, control=Outcome(True, WHOLE, ran=(LISBON,)))
    longer, other = (Outcome(True, text, ran=(LISBON,)) for text in (f"Oops. {WHOLE}", f"{WHOLE} Oops."))
    assert ruled(cut, longer, "again") == "pass:recovered"
    assert ruled(cut, longer, "repeat") == ruled(cut, other, "again") == "wrong_text:wrong_after_retry"
    cut = scenario(CUT, control=Outcome(True, fields={"0": "answer"}))
    assert ruled(cut, Outcome(True, fields={"0": "oops", "1": "answer"}), "again") == "pass:recovered"
    assert ruled(cut, Outcome(True, fields={"0": "oops"}), "again") == "wrong_text:wrong_after_retry"
