"""Baselines, shards and clusters."""

import shlex
import subprocess
import sys

import psutil
import pytest

from streamcorpus.judge.baseline import FaultClass, Place, compare
from tests.commands import eventually
from tests.streams import cassette, chat, save

WRAPPER = """
from streamcorpus import check

def ask(chunks):
    verdict = check(chunks)
    if not verdict.sentinel: raise EOFError
    if verdict.finish_reason != "stop": raise ValueError
    return verdict.text
"""
NAME = FaultClass("v", "d", "m")
RUN = "matrix", "run", "-vclient.py:ask", "--mutator=cut-at-event", "--mutator=length-stop"
GATE = *RUN, "--baseline=known"


@pytest.fixture
def cli(cli):
    save(cli.folder / "run" / "a.jsonl.zst", cassette(chat()))
    cli.write("client.py", WRAPPER)
    return cli


def loosen(cli):
    cli.write("client.py", WRAPPER.replace('if verdict.finish_reason != "stop": raise ValueError', ""))


def test_removing_a_check_turns_a_green_run_red(cli):
    assert "--update-baseline" in cli(*GATE).error
    assert cli(*GATE, "--update-baseline").status == cli(*GATE).status == 0
    loosen(cli)
    red = cli(*GATE)
    assert (
        red.status == 1 and "regressed (1)\n  client.py:ask  openai-chat/length-stop  was pass, now missed" in red.out
    )
    (command,) = (line.split(maxsplit=1)[1] for line in red.out.splitlines() if line.startswith("  rerun"))
    one = cli(*shlex.split(command)[1:])
    assert one.status == 1
    assert all(part in one.out for part in ("MISSED", '"finish_reason":', "reject:", "hit the token cap", " of 17"))
    assert cli(*GATE, "--update-baseline").status == cli(*GATE).status == 0
    cli.write("client.py", WRAPPER)
    fixed = cli(*GATE)
    assert fixed.status == 0 and "fixed (1)" in fixed.out


def test_new_findings_and_lost_coverage_fail_and_recording_again_does_not(cli):
    cli(*GATE, "--update-baseline")
    before = (cli.folder / "known").read_bytes()
    (cli.folder / "run" / "a.jsonl.zst").unlink()
    save(cli.folder / "run" / "b.jsonl.zst", cassette(chat([f"other {number} " for number in range(40)])))
    cli(*GATE, "--update-baseline")
    assert (cli.folder / "known").read_bytes() == before
    (cli.folder / "known").write_bytes(b"\xef\xbb\xbf" + before.replace(b"\n", b"\r\n\r\n").replace(b"=pass", b"=PASS"))
    changes = {
        "lost coverage (1)": (cli(*GATE[:-2], GATE[-1]), 1),
        "new findings (1)": (cli(*GATE, "--mutator=corrupt-json"), 1),
        "new coverage (1)": (cli(*GATE, "--mutator=rechunk"), 0),
    }
    assert {title: (title in done.out, done.status) for title, (done, _) in changes.items()} == {
        title: (True, status) for title, (_, status) in changes.items()
    }


@pytest.mark.parametrize(
    ("was", "now", "worse"),
    [
        ("missed", "missed", False),
        ("missed+crashed", "missed", False),
        ("missed", "crashed", True),
        ("missed", "hung", True),
        ("false_alarm", "missed", True),
    ],
)
def test_what_counts_as_worse(was, now, worse):
    old, new = ({NAME: {Place("text", "delta", "clean"): frozenset(grades.split("+"))}} for grades in (was, now))
    assert compare(old, new, {}).worse == worse


@pytest.mark.parametrize("other", [Place("text", "finish", "clean"), Place("tool-call", "delta", "clean")])
def test_a_known_miss_hides_none_at_another_site_or_kind(other):
    known = {Place("text", "delta", "clean"): frozenset({"missed"})}
    diff = compare({NAME: known | {other: frozenset()}}, {NAME: known | {other: frozenset({"missed"})}}, {})
    assert [list(change.places) for change in diff.regressed] == [[other]]


def test_a_format_1_baseline_gates_until_it_is_rewritten(cli):
    endings = "clean=pass close=pass fin=pass short=pass rst=pass"
    lines = [f"client.py:ask  openai-chat/{name}  {endings}" for name in ("control", "cut-at-event", "length-stop")]
    cli.write("known", "\n".join(["# streamcorpus baseline, format 1", *lines]))
    assert cli(*GATE).status == 0
    loosen(cli)
    assert "regressed (1)" in cli(*GATE).out
    cli(*GATE, "--update-baseline")
    assert (cli.folder / "known").read_text().startswith("# streamcorpus baseline, format 2")


def test_a_file_that_is_not_a_baseline_is_neither_read_nor_overwritten(cli):
    header = "# streamcorpus baseline, format"
    cases = {"my notes": "not a baseline", f"{header} 3": "format 3", f"{header} 1\n<<<<<<< HEAD": "line 2"}
    for text, complaint in cases.items():
        cli.write("known", text)
        assert complaint in cli(*GATE, "--update-baseline").error
        assert (cli.folder / "known").read_text() == text


def without_run(cells):
    return [{key: value for key, value in cell.items() if key != "run"} for cell in cells]


def test_shards_make_exactly_one_whole_run(cli):
    loosen(cli)
    whole, shards = cli(*RUN, "--json=-"), [cli(*RUN, "--json=-", f"--shard={n}/3") for n in (1, 2, 3)]
    assert without_run(cli(*RUN, "--json=-", "-j1").rows) == without_run(whole.rows)
    assert sorted(cell["id"] for shard in shards for cell in shard.rows) == sorted(cell["id"] for cell in whole.rows)
    for name, text in zip("abc", (shard.out for shard in shards), strict=True):
        cli.write(name, text)
    merged = cli("report", "c", "a", "b")
    assert (merged.status, merged.out) == (1, whole.err)
    cli.write("other", cli(*RUN, "--json=-", "--shard=3/3", "--strict").out)
    cli.write("short", shards[2].out.partition("\n")[2])
    complaints = {"a": "1/3 is doubled", "other": "other inputs", "short": "not whole", "client.py": "not a cell"}
    for last, complaint in complaints.items():
        assert complaint in cli("report", "a", "b", last).error
    assert "shard 2/3 of the run in a is missing" in cli("report", "a", "c").error


def test_a_dask_cluster_gives_the_same_cells_though_a_worker_is_killed(cli, tmp_path_factory):
    from distributed import LocalCluster

    # Each worker leaves a mark when it has started on the variants.
    marks = tmp_path_factory.mktemp("marks")
    note = f"    import os, time; time.sleep(0.01); verdict or open(f'{marks}/{{os.getppid()}}', 'a').close()\n"
    cli.write("client.py", WRAPPER.replace("    if not verdict.sentinel", note + "    if not verdict.sentinel"))
    run = *RUN, "--mutator=cut-at-byte", "--json=-"
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True, silence_logs=50
    ) as cluster:
        address = cluster.scheduler_address
        options = ["--no-nanny", "--no-dashboard", "--nthreads=1", "--host=127.0.0.1"]
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options]
        workers = [
            subprocess.Popen(command, cwd=tmp_path_factory.mktemp("worker"), stderr=subprocess.DEVNULL) for _ in "ab"
        ]
        cli.children += workers
        cluster.wait_for_workers(2)
        remote = cli.start(*run, "--scheduler", address)
        eventually(lambda: (marks / str(workers[0].pid)).exists(), seconds=60)
        assert remote.poll() is None
        workers[0].kill()
        out, err = remote.communicate(timeout=100)
        assert remote.returncode == 0, err
        eventually(lambda: not psutil.Process(workers[1].pid).children())
    assert out == cli(*run).out


def test_a_worker_with_another_disk_gets_the_validators_file(cli):
    from streamcorpus.config.configuration import Configuration
    from streamcorpus.config.settings import Settings, ValidatorSettings
    from streamcorpus.matrix.subject import Subject
    from streamcorpus.matrix.workers import cluster
    from streamcorpus.matrix.workers.job import Job, Segment, Setup
    from streamcorpus.mutate.catalogue import Selection
    from streamcorpus.validators.spec import Spec
    from tests.streams import shipped

    spec = Spec("mine", ValidatorSettings(call="client.py:ask"), str(cli.folder))
    setup = Setup(Configuration(Settings(), str(cli.folder)), spec, Selection(), 2048)
    job = Job([Segment(Subject("text", (shipped("openai-chat/text"),), True))], 30, False)
    parcel = cluster._Parcel("token", setup, cluster._own_files(setup), job)
    (cli.folder / "client.py").unlink()
    try:
        assert [cell.grade for cell in cluster._run(parcel).cells] == ["pass"]
    finally:
        cluster._release("token")
