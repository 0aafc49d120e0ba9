"""What a finding is called, and how to fix it."""

from streamcorpus.judge.cell import Cell, Form, Grade, Reason
from streamcorpus.mutate.variant import AS_RECORDED, Mutator

COUNT = "{count}"
MEANINGS: dict[Grade, str] = {
    "acted": "A tool ran with other arguments, or more often, than in the control.",
    "forged": "A gateway turned an incomplete or capped answer into a natural finish.",
    "missed": "It accepted a stream that a right client rejects.",
    "quieted": "A gateway turned a broken connection or an error into a quiet end.",
    "wrong_text": "It accepted a stream, and gave other text or tool calls than the stream holds.",
    "hung": "It gave no answer in time, or went on asking without end.",
    "masked": "It fails a healthy stream, so that stream's variants were not run.",
    "crashed": "It died, or raised a programming error.",
    "false_alarm": "It rejected a legal stream.",
    "held_back": "A gateway sat on events while the upstream was silent.",
    "left_open": "A gateway kept reading the upstream after its client had left.",
    "pass": "It did what a right client does.",
    "unscored": "The evidence does not settle the cell, so it counts neither way.",
}
_GUARD = "For an SDK on httpx, one line does it: streamcorpus.guard()"
_BY_REASON: dict[Reason, str] = {
    "other_arguments": "Run a tool only after a natural finish, and never repair arguments that do not parse.",
    "ran_again": "Run each call once, after its stream has ended. Retry the request, not the whole conversation.",
    "wrong_after_retry": "Throw away all that a failed attempt gave before you ask again.",
    "no_answer": "Leave the loop when the body ends or the terminal event comes, and set a read timeout.",
    "loops": "Put a limit on retries and on turns, and raise when it is reached.",
    "died": "Catch the error, and report it as a rejection. A worker answers with `ok` false.",
    "natural_finish": "Send a natural finish only if the upstream did. Else send an error, or break the connection.",
    "quiet_end": "Send an error event, or break the connection. In nginx, set proxy_http_version 1.1.",
    "buffered": "Write each event as it arrives. In nginx, set proxy_buffering off.",
    "kept_reading": "Close the upstream request when your client leaves, or you go on paying for its tokens.",
}


def fix(cell: Cell, mutator: Mutator | None, form: Form) -> str:
    advice = _BY_REASON.get(cell.reason, "") if cell.grade != "masked" else ""
    advice = advice or _for_the_fault(cell, mutator, form)
    is_guarded = cell.grade == "missed" or cell.reason == "other_arguments"
    lasts = cell.site.endswith(":never-heals")
    return f"{advice} {_GUARD}" if is_guarded and form in ("python", "test") and not lasts else advice


def _for_the_fault(cell: Cell, mutator: Mutator | None, form: Form) -> str:
    if cell.grade == "masked":
        return "Make it accept this healthy stream with the whole text. Until then, its variants prove nothing."
    if cell.grade == "missed":
        if cell.site.endswith(":never-heals"):
            return "After the last try, raise. Do not return what that try gave."
        if cell.mutator == AS_RECORDED:
            return "This recording is itself broken or capped. Demand a natural finish reason."
        return mutator.fix if mutator else ""
    if cell.grade == "crashed" and cell.expect == "reject":
        return "Raise an error of your own for a broken stream, or list this one under `rejects`."
    if mutator and mutator.is_a_legal_form:
        return ("Pass every legal stream on unchanged. " if form == "gateway" else "") + mutator.fix
    if cell.grade == "wrong_text":
        return "Give the whole answer, or reject the stream."
    return "The answer is whole here. Stop at the terminal event, and pass over what the answer does not need."


def headline(cell: Cell, who: str) -> str:
    """With COUNT in place of the number of variants."""
    reason = cell.evidence.reason if cell.evidence else ""
    lasting = ", on every try" * cell.site.endswith(":never-heals")
    by_reason: dict[Reason, str] = {
        "other_arguments": f"runs a tool on arguments that the model never sent, in {COUNT}",
        "ran_again": f"runs a tool more often than the model called it, in {COUNT}",
        "wrong_after_retry": f"asks again and ends with a wrong answer, in {COUNT}",
        "loops": f"asks without end on {COUNT} of {cell.mutator}",
    }
    by_grade: dict[Grade, str] = {
        "forged": f"sends a natural finish for {COUNT} in which {reason}",
        "missed": f"accepts {COUNT} in which {reason}{lasting}",
        "quieted": f"ends quietly on {COUNT} in which {reason}",
        "wrong_text": f"gives a wrong answer for {COUNT} of {cell.mutator}",
        "hung": f"hangs on {COUNT} of {cell.mutator}",
        "masked": f"fails the healthy stream {cell.source}",
        "crashed": f"crashes on {COUNT} of {cell.mutator}",
        "false_alarm": f"rejects {COUNT} of {cell.mutator}, though {reason}",
        "held_back": f"holds back events while the upstream is silent, in {COUNT}",
        "left_open": f"keeps reading the upstream after its client has left, in {COUNT}",
    }
    return f"{who} {(cell.grade != 'masked' and by_reason.get(cell.reason)) or by_grade[cell.grade]}"
