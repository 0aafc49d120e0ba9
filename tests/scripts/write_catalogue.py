"""Write docs/catalogue.md from the mutators themselves: python -m tests.scripts.write_catalogue"""

from itertools import groupby

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.stream import Stream
from tests.streams import ROOT, SHIPPED, shipped

PAGE = ROOT / "docs" / "catalogue.md"
INTRODUCTION = """# The fault catalogue

This page is generated from the code. [Grading](grading.md) explains the expectations, and
[what no client can detect](undetectable.md) the variants that are not scored. The summaries of
incidents are model-written from excerpts of the reports, which were not reproduced. "Shipped" lists
the dialects in whose shipped cassettes a mutator has a site.
"""


def page():
    sources = [Stream(each, DEFAULT) for each in catalogue.mutable(map(shipped, SHIPPED), DEFAULT.dialects)[0]]
    every = sorted({source.dialect.name for source in sources})
    lines = [INTRODUCTION]
    for family, mutators in groupby(catalogue.mutators(DEFAULT).values(), catalogue.family):
        if family == "Your own":
            continue
        lines.append(f"## {family}\n")
        for mutator in mutators:
            found = sorted({each.dialect.name for each in sources if any(catalogue.variants(each, mutator.name))})
            incident = catalogue.incidents().get(mutator.name)
            lines += [
                f"### {mutator.name}\n\n{mutator.summary}\n",
                f"- Expected: {mutator.expects}.",
                f"- Fix: {mutator.fix}",
                f"- Incident: {incident['what']} ([report]({incident['url']}))"
                if incident
                else "- Incident: none is cited; the fault follows from the standard or from a neighbouring one.",
                f"- Shipped: {'every dialect' if found == every else ', '.join(found)}.\n",
            ]
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
