"""What a report shows of a cell: the bytes at the damage, what was lost, and what was asked and run."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from os.path import commonprefix

from msgspec.structs import replace

from streamcorpus.core import jsontext
from streamcorpus.core.model import ToolCall
from streamcorpus.core.visible import printable, printable_bytes, shortened
from streamcorpus.judge import tools
from streamcorpus.judge.cell import Evidence
from streamcorpus.judge.grades import result_of
from streamcorpus.judge.scenario import Scenario
from streamcorpus.judge.transcript import Asked, Transcript
from streamcorpus.judge.words import Scrub, spelled
from streamcorpus.mutate.variant import Variant

_AROUND = 100
_SEARCHED = 1 << 16  # bytes after the offset, for the place that shows the damage
_ROLES = {"repeat": "a repeat", "again": "asks again", "continuation": "asks to continue", "other_api": "another API"}
_MOST_REQUESTS = 24


def of(variant: Variant, scenario: Scenario, transcript: Transcript, scrub: Scrub) -> Evidence:
    evidence = _bytes(variant, scenario)
    outcome, control = transcript.outcome, scenario.control
    if outcome.ok:
        lost, got = _difference(scenario, transcript)
        kept = len(outcome.text or "") - len(got)
        evidence = replace(
            evidence, kept=max(kept, 0), lost=shortened(scrub(lost), 120), got=shortened(scrub(got), 120)
        )
    runs = tools.ran(scenario, transcript)
    if control and any(tools.against_control(scenario, runs)) and (runs or outcome.ok):
        called = (
            [call for turn in scenario.turns for call in turn.calls][-8:]
            if not scenario.subject.calls
            else scenario.subject.calls
        )
        surplus = tools.against_control(scenario, runs)[0]
        shown = [run for run in runs if any(run.name == each.name for each in surplus or called)][-8:]
        evidence = replace(evidence, called=spelled(called, scrub), ran=spelled(shown, scrub))
        if surplus:
            evidence = replace(evidence, kept=_kept(surplus[0], called))
    elif outcome.tool_calls is not None and not tools.same_calls(outcome.tool_calls, scenario.expectation.tool_calls):
        expected = scenario.expectation.tool_calls
        evidence = replace(evidence, called=spelled(expected, scrub), ran=spelled(outcome.tool_calls, scrub))
    if transcript.relayed:
        evidence = replace(
            evidence, came_out=printable(scrub(transcript.relayed.tail.decode(errors="backslashreplace")))
        )
    if transcript.asked[1:] or runs:
        evidence = replace(evidence, exchange=_exchange(scenario, transcript, scrub))
    return evidence


def _kept(run: ToolCall, called: Sequence[ToolCall]) -> int:
    """The length of the longest start of one of the model's strings that the tool got as a whole argument."""
    got, meant = tools.meaning(run)[1], [tools.meaning(call)[1] for call in called if call.name == run.name]
    pairs = [
        (got.get(key), each[key]) for each in meant if isinstance(each, dict) and isinstance(got, dict) for key in each
    ]
    return max(
        (len(a) for a, b in pairs if isinstance(a, str) and isinstance(b, str) and a != b and b.startswith(a)),
        default=0,
    )


def _bytes(variant: Variant, scenario: Scenario) -> Evidence:
    body, healthy = scenario.response.body, scenario.subject.response.body
    at = min(variant.damage.offset, len(body))
    before = "…" * (at > _AROUND) + printable_bytes(body[max(at - _AROUND, 0) : at])
    rest, was = body[at : at + _SEARCHED], healthy[at : at + _SEARCHED]
    focus = len(commonprefix([rest[:4096], was[:4096]]))
    is_changed = focus < min(len(rest), 4096) and "content-encoding" not in scenario.response.headers
    if variant.expectation.capped:
        caps = (
            name.rpartition(":")[2] for name, kind in variant.stream.dialect.finish_classes.items() if kind == "length"
        )
        reason = re.search("|".join(f'"{re.escape(name)}"' for name in caps).encode(), rest)
        focus = reason.start() if reason else focus
    focus *= is_changed
    goes_on = abs(len(body) - len(healthy)) < _AROUND or body[-_AROUND:] == healthy[-_AROUND:]
    original = _window(was, focus) if is_changed and goes_on and not variant.expectation.capped else ""
    return Evidence(printable(variant.expectation.reason), before, _window(rest, focus), original)


def _window(data: bytes, focus: int) -> str:
    """The start of the bytes, and the part around `focus`."""
    start, end = (0 if focus < 2 * _AROUND else focus - _AROUND), focus + _AROUND
    skipped = printable_bytes(data[: _AROUND // 2]) + " … " if start else ""
    return skipped + printable_bytes(data[start:end]) + "…" * (end < len(data))


def _difference(scenario: Scenario, transcript: Transcript) -> tuple[str, str]:
    """Of its result: what is missing, and what stands there instead."""
    control, result = scenario.control, result_of(transcript.outcome)
    whole = control.result if control and control.own_result else {"": scenario.expectation.text}
    if transcript.outcome.fields is not None:
        paths = [path for path in whole if result.get(path) != whole[path]][:3]
        lost, got = (
            ", ".join(f"{path}={jsontext.dumps(side.get(path)).decode()}" for path in paths) for side in (whole, result)
        )
        return lost, got
    text, wanted = result.get(""), whole.get("")
    if not isinstance(text, str) or not isinstance(wanted, str):
        return "", ""
    if wanted and text != wanted and text.endswith(wanted):  # as after a retry that kept its first try
        seam = len(text) - len(wanted)
        return "", "…" * (seam > 50) + text[max(seam - 50, 0) :]
    same = len(text) if wanted.startswith(text) else len(commonprefix([text, wanted]))
    return wanted[same:], text[same:]


def _exchange(scenario: Scenario, transcript: Transcript, scrub: Scrub) -> tuple[str, ...]:
    first = next((at for at, each in enumerate(transcript.asked) if each.damaged), 0)
    start = max(first - 2, 0) if len(transcript.asked) > _MOST_REQUESTS else 0
    shown, lines = transcript.asked[start : start + _MOST_REQUESTS], []
    said = enumerate((f"{_asked(each, scrub)} -> {_answered(scenario, each, scrub)}" for each in shown), start + 1)
    for line, alike in groupby(said, itemgetter(1)):
        number, *later = map(itemgetter(0), alike)
        lines.append(f"{number} to {later[-1]}. {line}" if later else f"{number}. {line}")
    if more := len(transcript.asked) - len(shown):
        lines.append(f"and {more} more requests")
    return (*lines, f"ran: {spelled(tools.ran(scenario, transcript)[-8:], scrub)}")


def _asked(asked: Asked, scrub: Scrub) -> str:
    request, conversation = asked.request, asked.conversation
    said = ""
    if conversation and (conversation.results or conversation.prompts):
        kind, text = (
            ("tool result", conversation.results[-1].text)
            if conversation.results
            else ("prompt", conversation.prompts[-1])
        )
        said = f' {kind} "{shortened(scrub(text), 60)}"'
    role = f" ({_ROLES[asked.role]})" if asked.role in _ROLES else ""
    return f"{request.method} {shortened(scrub(request.url.partition('?')[0]), 60)}{said}{role}"


def _answered(scenario: Scenario, asked: Asked, scrub: Scrub) -> str:
    if asked.turn is None:
        return f"status {asked.status}"
    turn = scenario.turns[asked.turn] if asked.turn < len(scenario.turns) else scenario.closing
    answer = spelled(turn.calls, scrub) if turn.calls else f'"{shortened(turn.text, 40)}"'
    return f"turn {asked.turn + 1}, {'DAMAGED' if asked.damaged else 'healthy'}: {answer}"
