"""What a run of the healthy turns shows about a validator."""

from itertools import groupby

from msgspec.structs import replace

from streamcorpus.dialects.conversation import Conversation
from streamcorpus.judge import tools
from streamcorpus.judge.grades import has_own_result, result_of
from streamcorpus.judge.scenario import Control, Played, Scenario
from streamcorpus.judge.shape import failed, shape_of
from streamcorpus.judge.transcript import Transcript


def control_of(scenario: Scenario, transcript: Transcript) -> Control:
    outcome, played = transcript.outcome, []
    for turn, same in groupby(transcript.turns, lambda each: each.turn):
        asked, *more = same
        shape = shape_of(asked.conversation or Conversation(), asked.request.body)
        played.append(Played(turn if turn is not None and turn < len(scenario.turns) else None, shape, 1 + len(more)))
    first = next((each.conversation for each in transcript.turns if each.conversation), None) or Conversation()
    ran, result = tools.ran(scenario, transcript), result_of(outcome)
    answered = {
        call.name
        for call, sent in tools.sent_back(scenario, transcript)
        if call.name in first.tools or not failed(sent)
    }
    recorded = [scenario.turns[each.source].shape for each in played[:1] if each.source is not None]
    claims = {"tool_args", "tool_calls"} if ran or (outcome.fields is not None and scenario.subject.calls) else set()
    claims |= {"tool_calls"} if outcome.tool_calls else set()
    claims |= {"json"} if outcome.fields is not None and scenario.expect_json else set()
    return Control(
        played=played,
        followed_recording=all(shape is None or shape.matches(played[0].shape) for shape in recorded),
        own_result=has_own_result(transcript),
        result=result,
        paths=frozenset(result),
        ran=ran,
        finish_reason=outcome.finish_reason,
        warnings=outcome.warnings,
        prints_text=outcome.printed is not None and outcome.text is not None,
        claims=frozenset(claims),
        offered=first.tools,
        schema=first.schema,
        forces_tool=first.forces_tool,
        safe=transcript.safe,
        touched=frozenset({*answered, *(call.name for call in ran), *(outcome.entered & first.tools.keys())}),
    )


def steadied(control: Control, again: Transcript) -> Control:
    """Without the fields that a further run of the control changed, such as ids and times."""
    result = result_of(again.outcome)
    steady = {path: value for path, value in control.result.items() if result.get(path) == value}
    return replace(control, result=steady, paths=control.paths | result.keys()) if again.outcome.ok else control
