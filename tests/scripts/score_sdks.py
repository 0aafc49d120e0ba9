"""Write docs/sdk-scores.md from a matrix run of every built-in SDK validator: python -m tests.scripts.score_sdks"""

import json
import subprocess
import sys
from collections import Counter
from importlib.metadata import version

from streamcorpus import dialects
from streamcorpus.judge.cell import FINDINGS
from streamcorpus.validators.spec import SDKS
from tests.scripts.cross_check import unread_by_sdks
from tests.streams import ROOT

INTRODUCTION = """# How today's SDKs score

`python -m tests.scripts.score_sdks` writes this page from `streamcorpus matrix` on the shipped
cassettes. Each SDK is used as its README shows, with retries off and no check added. The counts are of
variants, most of which are cuts, so they are not rates of failure in production.

An SDK that accepts a broken stream often still shows the fault in a field, by leaving the finish
reason empty. The table counts that apart from the cases where it reports a natural finish, so that
checking the field does not help. Reporting a token cap or a failed status there counts as a pass.
[Test your client](test-your-client.md) has wrappers for openai and anthropic that miss nothing.

| Validator | Version | Broken variants | Passed | Accepted, shown in a field | Accepted as natural | Crashed |
|---|---|---|---|---|---|---|"""
LEGAL = """Each dialect's own SDK (openai, anthropic, google-genai, ollama, cohere, botocore) was given
the {total:,} `accept` variants of the shipped cassettes, leaving out the long one. It read the right
text from all but those below, which are legal by the SSE standard, or for Ollama by JSON's, and
passed by none. botocore does not offer gzip, and no Python SDK streams `gemini-array`.

| Mutator | Dialects (variants) |
|---|---|"""


def cells(name):
    command = [sys.executable, "-m", "streamcorpus", "matrix", "-v", name, "--json", "-"]
    done = subprocess.run(command, capture_output=True, cwd=ROOT)
    assert done.returncode in (0, 1), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def fate(cell):
    if cell["grade"] != "missed":
        return cell["grade"]
    kind = dialects.named(cell["dialect"]).finish_classes.get(cell.get("finish_reason"))
    return "natural" if kind in ("stop", "tool_call") else "field"


def main():
    table, details = [], []
    for name, sdk in SDKS.items():
        results = cells(name)
        fates = Counter(fate(cell) for cell in results if cell["expect"] == "reject" and cell["grade"] != "unscored")
        counts = (fates.total(), *(fates[key] for key in ("pass", "field", "natural", "crashed")))
        table.append(f"| `{name}` | {sdk.package} {version(sdk.package)} | {' | '.join(f'{n:,}' for n in counts)} |")
        details.append(f"\n### {name}\n")
        titles = {"field": "Accepted, shown in a field", "natural": "Accepted as natural"}
        for kind in (*titles, *FINDINGS[1:]):
            if mutators := dict.fromkeys(cell["mutator"] for cell in results if fate(cell) == kind):
                details.append(f"- {titles.get(kind, kind.replace('_', ' ').capitalize())}: {', '.join(mutators)}.")
    unread, total = unread_by_sdks()
    rows = [f"| {name} | {', '.join(f'{d} ({n})' for d, n in found.items())} |" for name, found in unread.items()]
    legal = "\n".join([LEGAL.format(total=total), *rows])
    text = "\n".join([INTRODUCTION, *table, "\n## By fault class", *details, "\n## Legal variants\n", legal, ""])
    (ROOT / "docs" / "sdk-scores.md").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
