"""Measure streamcorpus beside its peers, in one run.

    python -m tests.benchmark [--aimock CLI_JS] [--mitmdump PROGRAM] [--released FOLDER] [SECTION ...]

A peer that is not given, or material that is not there, is reported as not measured.
"""

import argparse
import compileall
import os
import platform
import tempfile
from pathlib import Path

from tests.benchmark import checking, guarding, large, matrix, scale, servers, startup
from tests.streams import ROOT

SECTIONS = {
    "matrix": matrix.run,
    "serve": servers.serve,
    "check": checking.run,
    "record": servers.record,
    "start": startup.run,
    "guard": guarding.run,
    "scale": scale.run,
    "conversation": large.conversation,
    "suite": large.suite,
    "request": large.request,
    "guarded": large.guarded,
    "cassettes": large.cassettes,
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--aimock", help="node_modules/@copilotkit/aimock/dist/cli.js")
parser.add_argument("--mitmdump", help="the mitmdump program")
parser.add_argument("--released", help="a checkout of the release to compare with")
parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
options = parser.parse_args()
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
compileall.compile_dir(ROOT / "streamcorpus", quiet=1)  # as installing does
print(f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, Python {platform.python_version()}")
for name in options.sections or SECTIONS:
    with tempfile.TemporaryDirectory() as folder:
        for row in SECTIONS[name](Path(folder), options):
            print("| " + " | ".join(row) + " |", flush=True)
