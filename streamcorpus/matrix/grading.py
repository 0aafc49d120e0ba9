"""From an expectation and an outcome to a grade."""

from streamcorpus.core import jsontext
from streamcorpus.core.model import Response, ToolCall
from streamcorpus.core.visible import printable, printable_bytes, shortened
from streamcorpus.matrix.cell import Cell, Evidence, Grade
from streamcorpus.mutate.variant import Variant
from streamcorpus.validators.outcome import Outcome

_CAP_WORDS = ("length", "max_tokens", "max_output_tokens", "incomplete")
_UNMET = {
    "json": 'it does not declare checks = ["json"]',
    "tool_args": 'it does not declare checks = ["tool_args"]',
    "timeout": "it declares no timeout",
    "total_timeout": "it declares no total_timeout",
    "http": "it is handed chunks, and sees no HTTP",
}
_AROUND = 100


def not_applicable(variant: Variant, claims: frozenset[str]) -> str | None:
    """Why the cell cannot be scored, whatever the validator does."""
    profile, needs = variant.stream.profile, variant.expectation.needs
    if profile and profile not in claims:
        return f"it does not know that this provider has the profile {profile}"
    if variant.expectation.expect == "undetectable":
        return "no client can be expected to notice"
    return _UNMET[needs] if needs and needs not in claims else None


def grade(variant: Variant, outcome: Outcome) -> Grade:
    expected, text = variant.expectation, outcome.text
    if outcome.crashed:
        return "crashed"
    reported = variant.stream.dialect.finish_classes.get(outcome.finish_reason or "")
    if not outcome.ok or reported == "error":
        return "false_alarm" if expected.expect == "accept" else "pass"
    if expected.expect == "reject":
        told = expected.capped and (reported == "length" or (outcome.finish_reason or "").lower() in _CAP_WORDS)
        return "pass" if told or (expected.salvageable and text and text == expected.text) else "missed"
    same_calls = outcome.tool_calls is None or _same_calls(outcome.tool_calls, expected.tool_calls)
    if text in (None, expected.text) and same_calls:
        return "unscored" if text is None and expected.expect == "either" else "pass"
    if expected.may_stop_at is not None and text in (None, expected.text[: expected.may_stop_at]):
        return "unscored"
    return "wrong_text"


def _same_calls(got: tuple[ToolCall, ...], expected: tuple[ToolCall, ...]) -> bool:
    def meaning(call: ToolCall) -> tuple[str, object]:
        arguments = call.arguments.strip() or "{}"
        return call.name, jsontext.loads(arguments) if jsontext.parses(arguments) else arguments

    return got == expected or list(map(meaning, got)) == list(map(meaning, expected))


def describe(variant: Variant, outcome: Outcome) -> str:
    if not outcome.ok:
        return shortened(outcome.why or "rejected it", 300)
    if outcome.text is None:
        return "accepted it"
    got, whole = outcome.text, variant.expectation.text
    if got == whole:
        calls = outcome.tool_calls is not None and not _same_calls(outcome.tool_calls, variant.expectation.tool_calls)
        return "accepted it with other tool calls" if calls else "accepted it, with the whole text"
    if whole.startswith(got):
        return f"accepted it, with {len(got)} of {len(whole)} characters"
    return "accepted it, with other text"


def cell(validator: str, variant: Variant, result: Grade, did: str) -> Cell:
    names = (printable(variant.id), printable(variant.stream.origin), variant.dialect, printable(variant.mutator))
    return Cell(validator, *names, variant.ending, variant.expect, result, variant.damage.offset, did=did)


def evidence(variant: Variant, response: Response, text: str | None = None, output: str = "") -> Evidence:
    body, whole = response.body, variant.expectation.text
    at = min(variant.damage.offset, len(body))
    before = ("…" if at > _AROUND else "") + printable_bytes(body[max(at - _AROUND, 0) : at])
    after = printable_bytes(body[at : at + _AROUND]) + ("…" if at + _AROUND < len(body) else "")
    lost = got = ""
    if text is not None and text != whole:
        differences = (at for at, (a, b) in enumerate(zip(text, whole, strict=False)) if a != b)
        same = len(text) if whole.startswith(text) else next(differences, len(whole))
        lost, got = shortened(whole[same:], 120), shortened(text[same:], 120)
    return Evidence(printable(variant.expectation.reason), before, after, lost, got, printable(output))
