"""The package as a user gets it, away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.streams import ROOT

PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_installs_and_runs_the_matrix(tmp_path, origin):
    copy = tmp_path / "source"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "tests", "docs", "__pycache__"))
    if origin == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, copy], check=True)
        (target,) = tmp_path.glob("*.whl")
    else:
        for step in (["init", "-q"], ["add", "."], ["-c", "user.name=test", "-c", "user.email=", "commit", "-qm", "."]):
            subprocess.run(["git", *step], cwd=copy, check=True)
        target = f"git+{copy.as_uri()}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", tmp_path / "site", target], check=True)
    shutil.rmtree(copy)

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "streamcorpus", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    assert str(tmp_path / "site") in run("show", "--json")
    assert (tmp_path / "site" / "streamcorpus" / "py.typed").exists()
    if origin == "wheel":
        out = run("matrix", "--html", "report.html")
        assert "matches the baseline" in out and "-v openai-loop" in out and len(out.splitlines()) <= 45
        assert all(line.split()[1] == "ok" for line in out.partition("\n\n")[0].splitlines()[1:-1])
