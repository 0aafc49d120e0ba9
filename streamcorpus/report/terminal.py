"""Results as lines of text. Colour only repeats what the words say, and is dropped when piped."""

from collections.abc import Iterator

from click import style

from streamcorpus.core.visible import printable
from streamcorpus.matrix.baseline import Diff
from streamcorpus.matrix.cell import FAILING, Cell
from streamcorpus.matrix.tally import Finding
from streamcorpus.mutate import catalogue
from streamcorpus.report.summary import Summary, headline, score, words, worst

_CHANGES_SHOWN = 20
_EXPECTED = {
    "reject": "raise, or flag the answer",
    "accept": "accept, with the whole text",
    "either": "reject, or accept with the whole text",
    "undetectable": "nothing; no client can know",
}
NEXT_STEPS = """
Now grade your own code. Write a function that reads a stream and returns its text:

    # client.py
    def ask(base_url):
        stream = OpenAI(base_url=base_url).chat.completions.create(..., stream=True)
        ...

    streamcorpus matrix -v client.py:ask

Or grade an SDK that is installed: streamcorpus matrix -v openai-loop"""


def _painted(text: str, grade: str) -> str:
    colours = {"pass": "green", "unscored": None} | dict.fromkeys(FAILING, "red")
    return style(text, fg=colours.get(grade, "yellow"))


def grid(summary: Summary) -> Iterator[str]:
    """Fault classes by validators. A long list shows only the classes with a finding."""
    validators = summary.tally.validators
    rows = list(summary.grid) if len(summary.grid) <= 12 else summary.rows_with_findings
    first = max(map(len, [*rows, "fault class"])) + 2
    widths = [max([len(name), *(len(score(summary.grid[row].get(name))) for row in rows)]) + 2 for name in validators]
    if rows:
        heads = (printable(name).ljust(width) for name, width in zip(validators, widths, strict=True))
        yield style("fault class".ljust(first) + "".join(heads).rstrip(), bold=True)
    for row in rows:
        line = printable(row).ljust(first)
        for name, width in zip(validators, widths, strict=True):
            grades = summary.grid[row].get(name)
            text = score(grades).ljust(0 if name == validators[-1] else width)
            line += _painted(text, worst(grades) if grades else "unscored")
        yield line
    if others := len(summary.grid) - len(rows):
        yield f"{others} {'other ' * bool(rows)}fault classes have no finding."


def finding(summary: Summary, found: Finding) -> Iterator[str]:
    grade = found.smallest.grade
    yield f"{_painted(words(grade).upper(), grade)}  {style(headline(found), bold=True)}"
    classes = {"classes": catalogue.some_of(found.mutators, 6)} if grade == "missed" else {}
    for label, text in (classes | summary.details(found.smallest)).items():
        yield f"  {label:<9}{printable(text)}"


def changes(diff: Diff) -> Iterator[str]:
    for title, found in diff.sections().items():
        if found:
            yield style(f"{title} ({len(found)})", bold=True)
        for change in found[:_CHANGES_SHOWN]:
            who, dialect, mutator = change.fault_class
            yield printable(f"  {who}  {dialect}/{mutator}  {change.brief}")
        if len(found) > _CHANGES_SHOWN:
            yield f"  and {len(found) - _CHANGES_SHOWN} more"


def report(summary: Summary, known_too: bool = False) -> Iterator[str]:
    yield from grid(summary)
    for found in summary.tally.findings if known_too else summary.findings:
        yield ""
        yield from finding(summary, found)
    yield ""
    for cell in summary.tally.flaky[:5]:
        yield printable(f"flaky: {cell.validator} on {cell.id}: {cell.did}; a second try went otherwise")
    for reason, count in summary.tally.unscored.most_common(6):
        yield printable(f"not scored: {count:,}, {reason}")
    yield from (printable(f"note: {note}") for note in summary.run.notes)
    if summary.diff:
        yield from changes(summary.diff)
    yield f"{summary.totals}; " + _painted(summary.outcome, "missed" if summary.failed else "pass")


def one_cell(summary: Summary, cell: Cell) -> Iterator[str]:
    """Everything about a cell: the bytes around the damage, what was expected and why, and what happened."""
    evidence, mutator = cell.evidence, summary.mutators.get(cell.mutator)
    yield f"{_painted(words(cell.grade).upper(), cell.grade)}  {style(f'{cell.validator} on {cell.id}', bold=True)}"
    lines = {"fault": mutator.summary if mutator else ""}
    if evidence:
        here = style(f"<<byte {cell.offset}>>", reverse=True)
        end = f"<<ending: {cell.ending}>>"
        lines |= {
            "bytes": f"{evidence.before}{here}{evidence.after}{style(end, reverse=True)}",
            "expected": f"{cell.expect}: {_EXPECTED[cell.expect]}",
            "because": evidence.reason,
        }
    lines["it"] = cell.did + (f"; finish reason {cell.finish_reason}" if cell.finish_reason else "")
    if evidence:
        lines |= {"lost": evidence.lost, "instead": evidence.got, "printed": evidence.output}
    if cell.grade not in ("pass", "unscored"):
        lines |= {"fix": summary.hint(cell), "seen in": catalogue.incidents().get(cell.mutator, {}).get("url", "")}
    yield from (f"  {label:<9}{text}" for label, text in lines.items() if text)
