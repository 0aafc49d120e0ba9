import signal
from contextlib import suppress

import psutil
import pytest

from tests.commands import eventually
from tests.streams import cassette, chat, save

UNRULY = """
import os, subprocess, sys, time
from streamcorpus import check

def leave_a_trace():
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(90)"], start_new_session=True)
    with open("pids", "a") as pids:
        print(os.getpid(), child.pid, file=pids)

def misbehaves(fault, when=lambda verdict: verdict.text == "Hello"):
    def validator(chunks):
        if when(verdict := check(chunks)):
            leave_a_trace()
            fault()
        return verdict
    return validator

def hog():
    held = [b"x" * (20 << 20) for _ in range(30)]
    time.sleep(60)

def flood():
    while True:
        print("x" * 100_000)

hangs = misbehaves(lambda: time.sleep(60))
exits = misbehaves(lambda: os._exit(3))
hogs = misbehaves(hog)
floods = misbehaves(flood)
exits_once = misbehaves(lambda: len(open("pids").readlines()) == 1 and os._exit(3))
always_hangs = misbehaves(lambda: time.sleep(60), when=lambda verdict: not verdict.ok)

calls = []
def wavers(chunks):
    calls.append(verdict := check(chunks))
    return verdict if len(calls) != 2 else True
"""
CUTS = "chat.jsonl.zst", "--mutator=cut-at-event", "--ending=clean", "--json=-", "-j1"


@pytest.fixture
def cli(cli):
    save(cli.folder / "chat.jsonl.zst", cassette(chat()))
    cli.write("unruly.py", UNRULY)
    return cli


def survivors(cli):
    alive = []
    for pid in map(int, (cli.folder / "pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            alive += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return alive


@pytest.mark.parametrize(
    ("name", "deadline", "grade", "did"),
    [
        ("hangs", 1, "hung", "no answer"),
        ("exits", 30, "crashed", "exited with status 3"),
        ("hogs", 30, "crashed", "more than 300 MiB"),
        ("floods", 30, "crashed", "printed more than"),
    ],
)
def test_a_fault_costs_one_cell_and_leaves_no_process(cli, name, deadline, grade, did):
    cells = cli("matrix", *CUTS, f"-vunruly:{name}", f"--deadline={deadline}", "--memory=300").rows
    (failed,) = (cell for cell in cells if cell["grade"] != "pass")
    assert (failed["id"], failed["grade"]) == ("chat:cut-at-event:after-first-delta:clean", grade) and did in failed[
        "did"
    ]
    assert len(cells) == 7 and len((cli.folder / "pids").read_text().splitlines()) == 2
    eventually(lambda: not survivors(cli))


@pytest.mark.parametrize(("name", "grade"), [("exits_once", "pass"), ("wavers", "missed")])
def test_a_result_that_changes_is_flaky(cli, name, grade):
    done = cli("matrix", *CUTS, f"-vunruly:{name}")
    assert [cell["grade"] for cell in done.rows if cell.get("flaky")] == [grade]
    assert "flaky" in done.err


def test_repeated_hangs_are_capped(cli):
    done = cli("matrix", *CUTS, "-vunruly:always_hangs", "--deadline=0.7")
    assert [cell["grade"] for cell in done.rows] == ["pass", "hung", "hung", *["unscored"] * 4]
    assert done.status == 1 and "skipped after repeated hangs" in done.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_run_leaves_no_process(cli, number):
    child = cli.start("matrix", *CUTS, "-vunruly:hangs", "--deadline=60")
    eventually(lambda: (cli.folder / "pids").exists() and survivors(cli))
    child.send_signal(number)
    assert (child.communicate(timeout=20)[1], child.returncode) == ("", -9 if number == signal.SIGKILL else 130)
    eventually(lambda: not survivors(cli))
