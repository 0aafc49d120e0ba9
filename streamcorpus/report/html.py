"""One page that needs nothing else. Results reach it as escaped text or as JSON, never as markup."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from streamcorpus.core.model import Json
from streamcorpus.core.visible import printable
from streamcorpus.matrix.cell import FINDINGS, GRADES, Cell
from streamcorpus.mutate import catalogue
from streamcorpus.report.summary import Summary, headline, words


def _example(summary: Summary, cell: Cell) -> Json:
    assert cell.evidence
    evidence = cell.evidence
    texts = {
        "id": cell.id,
        "expect": cell.expect,
        "ending": cell.ending,
        "did": cell.did,
        "rerun": summary.command(cell),
    }
    texts |= {name: getattr(evidence, name) for name in ("reason", "before", "after", "lost", "got")}
    return {"offset": cell.offset, **{name: printable(text) for name, text in texts.items() if text}}


def _data(summary: Summary) -> Json:
    tally, known = summary.tally, summary.mutators
    rows = [
        {"name": name, "family": catalogue.family(found), "summary": found.summary, "fix": found.fix}
        if (found := known.get(name))
        else {"name": name, "family": "The recordings as they are"}
        for name in summary.grid
    ]
    classes = []
    for kind in tally.counts:
        examples: Json = {}
        for grade in GRADES:
            cells = {cell.id: cell for each in (tally.midway, tally.examples) if (cell := each.get((kind, grade)))}
            if cells:
                examples[grade] = [_example(summary, cell) for cell in cells.values()]
        names = dict(zip(("validator", "dialect", "mutator"), kind, strict=True))
        classes.append({**names, "grades": tally.grades([kind]), "examples": examples})
    strips = [
        {"validator": validator, "source": source, "dialect": strip.dialect, "size": strip.size}
        | {"cuts": sorted(strip.cuts.values())}
        for (validator, source), strip in tally.strips.items()
        if strip.cuts
    ]
    scale = {"grades": GRADES, "findings": FINDINGS}
    return {**scale, "validators": tally.validators, "rows": rows, "classes": classes, "strips": strips}


def render(summary: Summary) -> bytes:
    pages = Environment(loader=FileSystemLoader(Path(__file__).with_name("page")), autoescape=True, trim_blocks=True)
    pages.filters |= {"printable": printable, "words": words, "headline": headline}
    dialects = sorted({dialect for _, dialect, _ in summary.tally.counts})
    page = pages.get_template("page.html").render(summary=summary, data=_data(summary), dialects=dialects)
    return page.encode(errors="backslashreplace")
