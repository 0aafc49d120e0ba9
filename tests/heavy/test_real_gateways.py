"""Real nginx and a FastAPI backend, set up as docs/gateways.md shows."""

import re

import pytest

from tests.pages import blocks


@pytest.fixture
def findings(cli):
    page = list(blocks("docs/gateways.md"))
    cli.write("streamcorpus.toml", "\n".join(each.text for each in page if each.language == "toml"))

    def run(gateway, file, old="", new=""):
        text, changes = re.subn(old, new, next(each.text for each in page if each.name == file))
        assert changes
        cli.write(file, text)
        done = cli("matrix", "-v", gateway, "--json", "-")
        assert sum(row["grade"] == "pass" for row in done.rows) > 100, done.err
        return done.status, {row["grade"] for row in done.rows} - {"pass", "unscored"}

    return run


def test_nginx_as_shown_passes(findings):
    assert findings("nginx", "nginx.conf") == (0, set())


def test_a_plain_proxy_pass_hides_broken_connections_and_holds_events_back(findings):
    assert findings("nginx", "nginx.conf", "proxy_(http_version|buffering) .*") == (1, {"quieted", "held_back"})


def test_the_backend_as_shown_passes(findings):
    assert findings("backend", "backend.py") == (0, set())


def test_a_backend_that_always_says_done_forges(findings):
    status, grades = findings("backend", "backend.py", " if verdict.ok else .*")
    assert status == 1 and "forged" in grades
