"""Markdown for a pull request. Recorded text goes only into code spans, with no markup of its own."""

from collections.abc import Iterator

from streamcorpus.core.visible import printable
from streamcorpus.report.summary import Summary, score, words

_MOST = 25  # a comment on a pull request has a size limit


def _code(text: str) -> str:
    """Not every renderer honours a code span, so the characters that could leave one are spelled out."""
    escapes = {ord(character): f"\\x{ord(character):02x}" for character in "`<|"}
    return f"`{printable(text).translate(escapes)}`"


def _lines(summary: Summary) -> Iterator[str]:
    validators = summary.columns
    yield from (f"## streamcorpus: {summary.outcome}", "", f"{summary.totals}.", "")
    for title, changes in summary.diff.sections().items() if summary.diff else ():
        if changes:
            yield from (f"### {title.capitalize()} ({len(changes)})", "")
            for change in changes[:_MOST]:
                who, dialect, mutator = change.fault_class
                yield f"- {_code(who)} {_code(f'{dialect}/{mutator}')}: {_code(change.brief)}"
            if len(changes) > _MOST:
                yield f"- and {len(changes) - _MOST} more"
            yield ""
    if rows := summary.rows_with_findings:
        yield f"| Fault class | {' | '.join(map(_code, validators))} |"
        yield "|---" * (len(validators) + 1) + "|"
        for row in rows:
            yield f"| {_code(row)} | {' | '.join(score(summary.grid[row].get(name)) for name in validators)} |"
        yield ""
    findings = [each for each in summary.findings if each.standing != "known"]
    for finding in findings[:_MOST]:
        yield from (f"**{words(finding.example.grade).capitalize()}:** {_code(finding.headline)}{finding.note}", "")
        for label, text in summary.details(finding.example).items():
            yield f"- {label}: {text if label == 'fix' else _code(text)}"
        yield ""
    if len(findings) > _MOST:
        yield f"{len(findings) - _MOST} more findings are in the HTML report."


def render(summary: Summary) -> bytes:
    return ("\n".join(_lines(summary)).rstrip() + "\n").encode()
