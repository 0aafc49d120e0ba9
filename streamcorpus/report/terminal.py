"""Results as lines of text. Colour only repeats what the words say, and is dropped when piped."""

from collections.abc import Iterator

from click import style

from streamcorpus.core.visible import printable
from streamcorpus.judge.baseline import Diff
from streamcorpus.judge.cell import FINDINGS, Cell
from streamcorpus.judge.words import EXCUSES
from streamcorpus.mutate import catalogue
from streamcorpus.report.summary import Finding, Summary, score, severity, words, worst

_ROWS, _FINDINGS, _CHANGES = 12, 10, 20  # shown unless all are asked for
_EXPECTED = {
    "reject": "raise, or flag the answer",
    "accept": "accept, with the whole text",
    "either": "reject, or accept with the whole text",
    "undetectable": "nothing; no client can know",
}
_NEXT_STEP = (
    "These three validators are examples, and a baseline that ships with them lists their findings.",
    "Next, grade an SDK, or a function that returns a stream's text:",
    "  streamcorpus matrix -v openai-loop",
    "  streamcorpus matrix -v client.py:ask",
)


def _painted(text: str, grade: str) -> str:
    colours = {"pass": "green", "unscored": None} | dict.fromkeys(
        ("crashed", "false_alarm", "held_back", "left_open"), "yellow"
    )
    return style(text, fg=colours.get(grade, "red"))


def grid(summary: Summary, everything: bool) -> Iterator[str]:
    """Fault classes by validators. A long list shows only the classes with the worst findings."""
    columns, failing = summary.columns, summary.rows_with_findings
    rows = list(summary.grid) if len(summary.grid) <= _ROWS else failing
    if not everything:
        shown = sorted(rows, key=lambda row: severity(summary.grid[row].values()))[:_ROWS]
        rows = [row for row in rows if row in shown]
    first = max(map(len, [*rows, "fault class"])) + 2
    widths = [max([len(name), *(len(score(summary.grid[row].get(name))) for row in rows)]) + 2 for name in columns]
    if rows:
        heads = (printable(name).ljust(width) for name, width in zip(columns, widths, strict=True))
        yield style("fault class".ljust(first) + "".join(heads).rstrip(), bold=True)
    for row in rows:
        line = printable(row).ljust(first)
        for name, width in zip(columns, widths, strict=True):
            grades = summary.grid[row].get(name)
            text = score(grades).ljust(0 if name == columns[-1] else width)
            line += _painted(text, worst(grades) if grades else "unscored")
        yield line
    hidden = len(set(failing) - set(rows))
    if clean := len(summary.grid) - len(rows) - hidden:
        more = f"{hidden} more with findings; " * bool(hidden)
        yield f"{more}{clean} {'other ' * bool(rows)}fault classes have no finding."


def _title(summary: Summary, found: Finding) -> str:
    """Known findings are marked only where new ones stand beside them."""
    grade, is_marked = found.example.grade, found.standing != "known" or summary.failed
    return f"{_painted(words(grade).upper(), grade)}  {found.headline}{found.note * is_marked}"


def finding(summary: Summary, found: Finding) -> Iterator[str]:
    yield style(_title(summary, found), bold=True)
    lines = {"classes": catalogue.some_of(found.mutators, 6)} if found.mutators[1:] else {}
    lines |= summary.details(found.example)
    if more := len(found.validators) - 1:
        lines["test"] += f" and {more} more"
    yield from (f"  {label:<9}{printable(text)}" for label, text in lines.items())


def changes(diff: Diff, everything: bool) -> Iterator[str]:
    for title, found in diff.sections().items():
        if found:
            yield style(f"{title} ({len(found)})", bold=True)
        for change in (shown := found if everything else found[:_CHANGES]):
            who, dialect, mutator = change.fault_class
            yield printable(f"  {who}  {dialect}/{mutator}  {change.brief}")
        if len(found) > len(shown):
            yield f"  and {len(found) - len(shown)} more"


def _findings(summary: Summary, found: list[Finding], everything: bool) -> Iterator[str]:
    in_full = found if everything else found[:1]
    for each in in_full:
        yield ""
        yield from finding(summary, each)
    if rest := found[len(in_full) :]:
        yield ""
        yield from (_title(summary, each) for each in rest[:_FINDINGS])
        more = f"And {len(rest) - _FINDINGS} more. " * (len(rest) > _FINDINGS)
        yield f"{more}--all shows each in full."


def report(summary: Summary, everything: bool = False, demonstration: bool = False) -> Iterator[str]:
    yield from grid(summary, everything)
    found = [each for each in summary.findings if each.standing != "known" or everything or demonstration]
    yield from _findings(summary, found, everything)
    yield ""
    for cell in summary.tally.flaky[:5]:
        yield printable(f"flaky: {cell.validator} on {cell.id}: {cell.did}; a second try went otherwise")
    if summary.tally.in_vain:
        yield f"repeated in vain: {summary.tally.in_vain:,}, the same request after a token cap or an error that lasts"
    excuses = [(reason, count) for reason, count in summary.reasons("unscored").most_common() if reason != "other_api"]
    if demonstration and not everything:
        yield from _NEXT_STEP
    else:
        yield from (
            f"not scored: {count:,}, {EXCUSES[reason]}" for reason, count in excuses[: None if everything else 3]
        )
        notes = summary.run.notes + summary.run.coverage * everything
        yield from (printable(f"note: {note}") for note in notes)
    if summary.diff:
        yield from changes(summary.diff, everything)
    colour = "missed" if summary.failed else "crashed" if summary.findings else "pass"
    more = "; --wide or --exhaustive runs more cells" * summary.run.sampled
    yield f"{summary.totals}; {_painted(summary.outcome, colour)}{more}"


def one_cell(summary: Summary, cell: Cell) -> Iterator[str]:
    """Everything about a cell: the bytes around the damage, what was expected and why, and what happened."""
    evidence, mutator = cell.evidence, summary.mutators.get(cell.mutator)
    yield f"{_painted(words(cell.grade).upper(), cell.grade)}  {style(f'{cell.validator} on {cell.id}', bold=True)}"
    lines = {"fault": mutator.summary if mutator else ""}
    if evidence:
        here, end = style(f"<<byte {cell.offset}>>", reverse=True), style(f"<<ending: {cell.ending}>>", reverse=True)
        lines |= {
            "went in" if evidence.came_out else "bytes": f"{evidence.before}{here}{evidence.after}{end}",
            "original": evidence.original and f"{here}{evidence.original}",
            "came out": evidence.came_out,
            "expected": f"{cell.expect}: {_EXPECTED[cell.expect]}",
            "because": evidence.reason,
            "requests": ("\n" + " " * 11).join(evidence.exchange),
        }
    lines["it"] = cell.did + (f"; finish reason {cell.finish_reason}" if cell.finish_reason else "")
    if evidence:
        lines |= {"called": evidence.called, "ran" if evidence.exchange else "returned": evidence.ran}
        lines |= {"lost": evidence.lost, "instead": evidence.got, "printed": evidence.output}
    if cell.grade in FINDINGS:
        lines |= {"fix": summary.fix(cell), "seen in": catalogue.incidents().get(cell.mutator, {}).get("url", "")}
    yield from (f"  {label:<9}{text}" for label, text in lines.items() if text)
