"""Each page's files are written and its commands are run, as they stand."""

import os
import re
import shutil
import subprocess

import pytest

import streamcorpus
from streamcorpus.cli import _COMMANDS
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.mutate import catalogue
from streamcorpus.replay import environment
from streamcorpus.transport import wire
from tests.pages import blocks
from tests.scripts import write_catalogue
from tests.streams import ROOT, shipped

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]


@pytest.mark.parametrize("page", [page for page in PAGES if any(each.language == "bash" for each in blocks(page))])
def test_the_examples_run(cli, server, page):
    answer = wire.encode(shipped("openai-chat/text").cassette.response)
    provider = server.listen(lambda connection, request: connection.send(answer))
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    variables |= environment.base_urls(provider) | {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
    variables |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "streamcorpus.pytest_plugin"}
    missing = [tool for tool in ("node", "go") if not shutil.which(tool)]
    skipped = set()
    for block in blocks(page):
        # A stand-in on loopback takes the place of the provider's usual host.
        text = re.sub(r'(?<=--upstream )openai|(?<=once\(")openai', f"openai={provider}", block.text)
        if block.name:
            cli.write(block.name, text)
        for line in text.splitlines() if block.language == "bash" else ():
            if absent := {tool for tool in missing if f"-v {tool} " in line}:
                skipped |= absent
                continue
            done = subprocess.run(["bash", "-c", line], cwd=cli.folder, env=variables, capture_output=True, text=True)
            assert done.returncode == line.endswith("# exits with 1"), (line, done.stdout[-3000:], done.stderr)
    if (baseline := cli.folder / "streams.baseline").exists():
        known = re.findall(r"  (\S+/\S+)  .*=(?:missed|wrong_text|masked|hung)", baseline.read_text())
        assert set(known) <= {"openai-chat/leading-bom"}  # the SDK's own fault, which the page names
        assert len(baseline.read_text().splitlines()) > 80
    if skipped:
        pytest.skip(f"the rest ran, but {' and '.join(skipped)} is not installed")


def test_the_catalogue_page_is_current():
    assert write_catalogue.PAGE.read_text(encoding="utf-8") == write_catalogue.page()
    assert f"all {len(catalogue.mutators(DEFAULT))} faults" in (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text(encoding="utf-8")):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_public_api_and_every_command_are_documented(cli):
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for name in streamcorpus.__all__:
        assert getattr(streamcorpus, name) and f"`{name}" in reference
    for command in _COMMANDS:
        assert f"`{command}`" in reference
        assert f"streamcorpus {command}" in cli(command, "--help").out.partition("Example")[2]
