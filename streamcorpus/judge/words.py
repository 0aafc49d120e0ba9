"""A ruling in words. Nothing reads these back."""

from collections.abc import Callable, Iterable

from streamcorpus.core.model import ToolCall
from streamcorpus.core.visible import shortened
from streamcorpus.judge import tools
from streamcorpus.judge.cell import Reason, Ruling
from streamcorpus.judge.grades import asked_again
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Relayed, Transcript

Scrub = Callable[[str], str]
EXCUSES: dict[Reason, str] = {
    "undetectable": "no client can be expected to notice",
    "json": 'only parsing the answer shows it, which a validator claims with checks = ["json"]',
    "tool_args": 'only parsing the arguments shows it, which a validator claims with checks = ["tool_args"]',
    "tool_calls": "it neither returns nor runs tool calls",
    "timeout": "it declares no timeout",
    "total_timeout": "it declares no total_timeout",
    "http": "it is handed chunks, and sees no HTTP",
    "profile": "it does not know that this provider leaves out a signal",
    "no_gzip": "it did not offer gzip",
    "nothing_to_compare": "it accepted, and returned nothing that could be compared",
    "early_finish": "it stopped at an early finish reason, which is defensible",
    "continued": "it asked the model to continue the partial text",
    "ambiguous_repeat": "its requests are all alike, so a repeat cannot be told from the next turn",
    "still_retrying": "it was still retrying after a minute",
    "not_reached": "it never came to the damaged turn",
    "cut_short": "skipped after repeated hangs or deaths",
    "other_api": "it does not read this dialect",
    "other_tools": "the stream calls a tool that it does not offer, or that is not safe to run",
    "other_answer": "it asks for JSON, a tool call or one choice, and this answer is another",
}


def spelled(calls: Iterable[ToolCall], scrub: Scrub) -> str:
    return shortened(scrub("; ".join(f"{call.name}({call.arguments})" for call in calls)), 400) or "none"


def did(scenario: Scenario, transcript: Transcript, ruling: Ruling, scrub: Scrub) -> str:
    """What the validator did. `scrub` masks the secrets in its own words."""
    said = _result(scenario, transcript, scrub)
    if transcript.relayed and not transcript.outcome.stopped:
        said = _relayed(scenario, transcript.relayed, ruling) or said
    if ruling.reason == "other_arguments":
        said = f"ran a tool on arguments that the model never sent, and {said}"
    elif ruling.reason == "ran_again":
        said = f"ran a tool more often than the model called it, and {said}"
    elif ruling.reason == "warned":
        said = f"{said}, with a {min(transcript.outcome.warnings)}"
    if asked_again(transcript):
        said = f"asked again, and {said}"
    return f"{said} (not scored: {EXCUSES[ruling.reason]})" if ruling.grade == "unscored" else said


def _relayed(scenario: Scenario, relayed: Relayed, ruling: Ruling) -> str | None:
    went_in, out, whole = relayed.went_in, relayed.came_out, len(scenario.subject.text)
    amount = f" after {out.chars} of {whole} characters" * bool(whole)
    if ruling.reason == "natural_finish":
        return f"sent a natural finish{amount}"
    if ruling.reason == "quiet_end":
        return f"ended quietly{amount}, with no error"
    if ruling.reason == "wrong_after_retry" and not out.ok:
        return "sent both attempts as one answer"
    if ruling.reason == "other_finish":
        return f"turned the finish {went_in.finish_class} into {out.finish_class}"
    if ruling.reason == "kept_reading":
        return "went on reading the upstream after its client had left"
    if relayed.left_open is False:
        return "closed the upstream when its client left"
    if scenario.response.ending == "hold":
        return f"sent on {out.chars} of the {went_in.chars} characters that came before the silence"
    return "passed it on" if ruling.reason == "passed_on" else None


def _result(scenario: Scenario, transcript: Transcript, scrub: Scrub) -> str:
    outcome, control = transcript.outcome, scenario.control
    if outcome.stopped in ("loops", "still_retrying"):
        return "went on asking without end, and was stopped"
    if not outcome.ok:
        return shortened(scrub(outcome.why or "rejected it"), 300)
    whole = control.result.get("") if control and control.own_result else scenario.expectation.text
    if outcome.fields is not None:
        return "returned its result as if all were well"
    if outcome.text is None or not isinstance(whole, str):
        return "accepted it"
    if outcome.text == whole:
        calls = outcome.tool_calls
        is_other = calls is not None and not tools.same_calls(calls, scenario.expectation.tool_calls)
        return "accepted it, with other tool calls" if is_other else "accepted it, with the whole text"
    if whole.startswith(outcome.text):
        return f"accepted it, with {len(outcome.text)} of {len(whole)} characters"
    if whole and outcome.text.endswith(whole):
        return f"accepted it, with {len(outcome.text) - len(whole)} characters too many before the whole text"
    return "accepted it, with other text"
