"""Write docs/sdk-scores.md: python -m tests.scripts.score_sdks

It needs every subject installed. As some Python packages cannot share an environment, `--python`
may name others that hold streamcorpus; each subject runs in the first that has its package.
Portkey listens on every interface, so run this where there is only loopback.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from streamcorpus.judge.cell import FINDINGS
from streamcorpus.validators.spec import SDKS
from tests.streams import ROOT

SCORED = Path(__file__).with_name("scored")
NAMED = 3  # mutators for each grade


class Subject(NamedTuple):
    name: str
    package: str
    kind: str = "Python"
    needs: str = "sys"  # a module that shows that an environment has the right extras


SUBJECTS = [
    *(Subject(name, sdk.package) for name, sdk in SDKS.items()),
    Subject("cohere", "cohere"),
    Subject("langgraph", "langgraph", "Agent"),
    Subject("pydantic-ai", "pydantic-ai-slim", "Agent"),
    Subject("openai-agents", "openai-agents", "Agent"),
    Subject("instructor", "instructor", "Agent"),
    Subject("llm", "llm", "Command"),
    Subject("node-openai", "openai", "Node"),
    Subject("node-anthropic", "@anthropic-ai/sdk", "Node"),
    Subject("node-genai", "@google/genai", "Node"),
    Subject("node-ai", "ai", "Node"),
    Subject("nginx-plain", "nginx", "Gateway"),
    Subject("nginx-streaming", "nginx", "Gateway"),
    Subject("portkey", "@portkey-ai/gateway", "Gateway"),
    Subject("litellm-proxy", "litellm", "Gateway", needs="apscheduler"),
]
PAGE = """# How today's clients and gateways score

`python -m tests.scripts.score_sdks` writes this page from the default matrix on the shipped cassettes.
To see a row's findings in full, run `streamcorpus matrix -v NAME` in `tests/scripts/scored`. For the
last column, add `plugins = ["guarded.py"]` at the top of the configuration there, which turns on
[the guard](production.md). The guard is for Python, so it does not cover commands, Node clients or gateways.

Each client is used as its README shows, with retries off and no check added. The counts are of cells,
so they are not rates of failure in production, and rows with different APIs do not compare. Many SDKs
leave the finish reason to the caller on purpose. A client that reports a token cap in that field passes.
The agents are graded on their final text and the tools that they ran, not on such fields. `nginx-plain`
has nginx's default settings, and `nginx-streaming` has [two more lines](gateways.md#nginx).

The guard changes no byte, so an SDK's own faults in reading a legal stream remain. Some of those forms
are legal but rare, and the SDK's own provider may never send them. [Grading](grading.md) explains the
grades, and [the catalogue](catalogue.md) the mutators in brackets.

A miss is "in a field" if a caller who reads the returned finish reason can tell. **No miss** means that
no cell is `missed` or `acted`.

| Name | Kind | Version | Scored | What it gets wrong | With the guard |
|---|---|---|---|---|---|
"""


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip() if done.returncode == 0 else None


def installed(subject, options):
    """The Python to run it with, and its version."""
    if subject.kind == "Node" or subject.package.startswith("@"):
        manifest = options.node_modules / subject.package / "package.json"
        return sys.executable, json.loads(manifest.read_text())["version"]
    if subject.package == "nginx":
        return sys.executable, output("nginx", "-v").partition("/")[2].split()[0]
    for python in (sys.executable, *options.python):
        program = f"import importlib.metadata as m, {subject.needs}; print(m.version({subject.package!r}))"
        if version := output(python, "-c", program):
            return python, version
    sys.exit(f"{subject.package} is not installed; install it, or name its environment with --python")


def cells(subject, python, options, guarded):
    kept = options.keep / f"{subject.name}{'.guarded' * guarded}.jsonl"
    if not kept.exists():
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(SCORED, Path(scratch, "scored"), ignore=shutil.ignore_patterns("node_modules"))
            (folder / "node_modules").symlink_to(options.node_modules.resolve())
            configuration = folder / "streamcorpus.toml"
            configuration.write_text('plugins = ["guarded.py"]\n' * guarded + configuration.read_text())
            command = [python, "-m", "streamcorpus", "matrix", "-v", subject.name, "--json", "cells.jsonl"]
            path = os.pathsep.join([os.path.dirname(python), os.environ["PATH"]])  # for that environment's programs
            done = subprocess.run(command, capture_output=True, cwd=folder, text=True, env=os.environ | {"PATH": path})
            if done.returncode not in (0, 1) or "Traceback" in done.stderr:
                sys.exit(f"{subject.name} could not be graded:\n{done.stderr[-2000:]}")
            shutil.copy(folder / "cells.jsonl", kept)
    return [json.loads(line) for line in kept.read_bytes().splitlines()]


def findings(results, in_detail):
    lines = []
    for grade in FINDINGS:
        if found := [cell for cell in results if cell["grade"] == grade]:
            line = f"{len(found)} `{grade}`"
            if in_detail:
                in_field = sum(cell["reason"] == "in_field" for cell in found)
                mutators = [name for name, _ in Counter(cell["mutator"] for cell in found).most_common()]
                more = f", {len(mutators) - NAMED} more" * (len(mutators) > NAMED)
                line += f", {in_field} in a field" * bool(in_field) + f" ({', '.join(mutators[:NAMED])}{more})"
            lines.append(line)
    return "<br>".join(lines) or "Nothing"


def row(subject, options):
    python, version = installed(subject, options)
    plain, with_guard = cells(subject, python, options, guarded=False), "Not covered"
    if subject.kind in ("Python", "Agent"):
        guarded = cells(subject, python, options, guarded=True)
        misses = any(cell["grade"] in ("missed", "acted") for cell in guarded)
        with_guard = "**No miss**<br>" * (not misses) + findings(guarded, in_detail=False)
    scored = sum(cell["grade"] != "unscored" for cell in plain)
    columns = (f"`{subject.name}`", subject.kind, f"{subject.package} {version}", str(scored))
    return f"| {' | '.join(columns)} | {findings(plain, in_detail=True)} | {with_guard} |\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", action="append", default=[], help="another environment's Python; repeatable")
    parser.add_argument("--node-modules", type=Path, default=SCORED / "node_modules", help="where the Node clients are")
    parser.add_argument("--keep", type=Path, help="keep each run's cells in this folder, and reuse those that it holds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)
        options.keep.mkdir(exist_ok=True)
        rows = [row(subject, options) for subject in SUBJECTS]
    (ROOT / "docs" / "sdk-scores.md").write_text(PAGE + "".join(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
