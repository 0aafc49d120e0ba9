"""Small gateways of our own, each with one fault, graded over real sockets."""

import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from streamcorpus.config import settings
from streamcorpus.config.configuration import Configuration
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.corpus.sources import Search, gather
from streamcorpus.matrix.run import Matrix, Options
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.validators import spec
from streamcorpus.validators.gateway import validator
from tests.commands import eventually
from tests.streams import ROOT, shipped

COMMAND = [sys.executable, "-S", str(ROOT / "tests/scripts/small_gateway.py")]
TEXT = shipped("openai-chat/text").path
CHAT = 'routes = [{ upstream = "openai-chat" }]'


def started(*faults, routes=CHAT):
    return f"start = {json.dumps([*COMMAND, '{{port}}', *faults])}\n{routes}"


@pytest.fixture
def grade(tmp_path, monkeypatch):
    monkeypatch.setattr(validator, "_PAUSES", (0.02, 0.1))

    def run(table, *mutators, name="g", only=()):
        (path := tmp_path / "streamcorpus.toml").write_text(f"[gateways.g]\n{table}\n")
        found, cells = Configuration(settings.read(path), str(tmp_path)), []
        selection = Selection(mutators, only=only)
        matrix = Matrix(gather(Search([TEXT], found)), [spec.resolve(name, found)], found, selection, Options())
        matrix.run(lambda _: "", cells.extend)
        return cells

    return run


def findings(cells):
    return {(cell.grade, cell.reason) for cell in cells if cell.grade not in ("pass", "unscored")}


def test_passing_every_fault_on_is_a_pass(grade):
    mutators = "cut-at-event", "abort-transport", "error-event", "http-error", "stall", "stall-with-heartbeat"
    cells = grade(started(), *mutators)
    assert not findings(cells)
    assert {cell.mutator for cell in cells if cell.grade == "pass"} == {"control", *mutators}


@pytest.mark.parametrize(
    ("fault", "mutator", "finding"),
    [
        ("forges", "cut-at-event", ("forged", "natural_finish")),
        ("uncaps", "length-stop", ("forged", "natural_finish")),
        ("quiets", "abort-transport", ("quieted", "quiet_end")),
        ("garbles", "unicode-line-separators", ("wrong_text", "other_text")),
        ("splices", "cut-at-event", ("wrong_text", "wrong_after_retry")),
        ("refuses", "insert-comment", ("false_alarm", "refused")),
        ("holds", "stall", ("held_back", "buffered")),
        ("reads-on", "stall-with-heartbeat", ("left_open", "kept_reading")),
    ],
)
def test_each_fault_gets_its_own_finding(grade, fault, mutator, finding):
    cells = grade(started(fault), mutator)
    assert findings(cells) == {finding}
    cell = next(cell for cell in cells if cell.grade == finding[0])
    assert cell.evidence.came_out and cell.tolerated == (finding[0] in ("held_back", "left_open"))


def test_a_retry_that_sends_only_the_second_answer_recovers(grade):
    cells = grade(started("retries"), "cut-at-event")
    assert not findings(cells) and any(cell.recovered and cell.requests == 2 for cell in cells)


def test_a_second_route_from_one_dialect_has_a_name_that_runs_it_again(grade):
    table = started("forges", routes='routes = [{ upstream = "openai-chat" }, { upstream = "openai-chat" }]')
    forged = {cell.validator: cell.id for cell in grade(table, "cut-at-event") if cell.grade == "forged"}
    assert forged.keys() == {"g", "g/openai-chat"}
    for name, wanted in forged.items():
        assert [(cell.validator, cell.grade) for cell in grade(table, name=name, only=(wanted,))] == [(name, "forged")]


def test_a_gateway_that_is_running_is_used_and_left_running(grade):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, upstream = one.getsockname()[1], other.getsockname()[1]
    variables = os.environ | {"OPENAI_BASE_URL": f"http://127.0.0.1:{upstream}"}
    with subprocess.Popen([*COMMAND, str(port), "uncaps"], env=variables) as child:
        try:
            eventually(psutil.Process(child.pid).net_connections)
            cells = grade(f'url = "http://127.0.0.1:{port}"\nupstream_port = {upstream}\n{CHAT}', "length-stop")
            assert findings(cells) == {("forged", "natural_finish")} and child.poll() is None
        finally:
            child.kill()


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (started("cools"), r"stopped serving after a fault such as \S+:http-error:(?s:.*)status 429"),
        (started("dies"), r"exited with status 3; the end of its log:\s+out of [^\x1b]+luck"),
        (started("drops-prompt"), "without the prompt"),
        (
            f'start = ["sh", "-c", "echo no such option; exit 1", "{{{{port}}}}"]\n{CHAT}',
            "status 1(?s:.*)no such option",
        ),
        (f'start = ["./absent", "{{{{ Port }}}}"]\n{CHAT}', "cannot run ./absent"),
        (started().replace("{{port}}", "{port}"), "nothing tells it where to listen"),
        (f'start = "serve --port {{{{port}}}}"\n{CHAT}', r"`gateways.\*.start` must be a list"),
        (f"{started()}\nenv.PORT = 80", "must be a string in quotes, not a whole number"),
        (f'{started()}\nenv."A=B" = "c"', "cannot carry"),
        (started(routes='routes = [{ upstream = "openai-chat", headers.a = "b\\nc: d" }]'), "cannot carry"),
        (f'start = ["true"]\nconfig = "absent.in"\n{CHAT}', "cannot read its `config`"),
        (f'start = ["true", "{{{{config}}}}"]\n{CHAT}', "needs `config`"),
        (f'url = "localhost:4000"\nupstream_port = 4001\n{CHAT}', "`url` looks like"),
        (started(routes='routes = [{ upstream = "openai-chat", body = { q = "hi" } }]'), "needs {{prompt}}"),
        (started(routes='routes = [{ upstream = "openai-chta" }]'), "openai-chat"),
    ],
    ids=range(15),
)
def test_a_run_that_cannot_grade_says_why(grade, table, complaint):
    with pytest.raises(StreamcorpusError, match=complaint):
        grade(table, "http-error", "stall", "cut-at-event")


def test_ctrl_c_stops_it_with_a_child_that_has_left_its_group(cli):
    cli.write("streamcorpus.toml", f"[gateways.g]\n{started('has-child', 'holds')}")
    run, file = cli.start("matrix", TEXT), cli.folder / "pids"
    processes = [psutil.Process(int(pid)) for pid in eventually(lambda: file.exists() and file.read_text().split())]
    run.send_signal(signal.SIGINT)
    assert "Traceback" not in run.communicate(timeout=30)[1] and run.returncode
    eventually(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes))


def test_shards_merge_to_the_whole_run_and_a_baseline_shows_a_new_fault(cli):
    cli.write("streamcorpus.toml", f"[gateways.g]\n{started('uncaps')}")
    matrix = "matrix", TEXT, "--mutator", "length-stop", "--mutator", "abort-transport"
    assert cli(*matrix, "--baseline", "known", "--update-baseline").status == 0
    assert {cli(*matrix, "--shard", f"{n}/2", "--json", f"{n}.jsonl").status for n in (1, 2)} == {0, 1}
    assert cli("report", "1.jsonl", "2.jsonl", "--baseline", "merged", "--update-baseline").status == 0
    assert (cli.folder / "merged").read_text() == (cli.folder / "known").read_text()
    assert cli(*matrix, "--baseline", "known").status == 0
    cli.write("streamcorpus.toml", f"[gateways.g]\n{started('uncaps', 'quiets')}")
    worse = cli(*matrix, "--baseline", "known")
    assert worse.status == 1 and "quieted" in worse.out
