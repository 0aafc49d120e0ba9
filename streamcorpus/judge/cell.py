"""One validator on one variant, and the record of it. Every string in a cell is safe to print."""

from typing import Literal, NamedTuple, get_args

from msgspec import Struct

# Worst first: harm before silent loss, and silent loss before noise.
Grade = Literal[
    "acted",
    "forged",
    "missed",
    "quieted",
    "wrong_text",
    "hung",
    "masked",
    "crashed",
    "false_alarm",
    "held_back",
    "left_open",
    "pass",
    "unscored",
]
GRADES: tuple[Grade, ...] = get_args(Grade)
FINDINGS = GRADES[:-2]

Passed = Literal["accepted", "rejected", "reported", "warned", "salvaged", "recovered", "passed_on"]
Acted = Literal["other_arguments", "ran_again"]
Missed = Literal["silent", "in_field", "lost_nothing"]
Wrong = Literal["other_text", "other_calls", "other_finish", "other_result", "wrong_after_retry"]
Stopped = Literal["no_answer", "loops", "died"]  # the validator did not get as far as a result
Failed = Literal["bug", "refused", "natural_finish", "quiet_end", "buffered", "kept_reading"]
Excuse = Literal[
    "undetectable",
    "json",
    "tool_args",
    "tool_calls",
    "timeout",
    "total_timeout",
    "http",
    "profile",
    "no_gzip",
    "nothing_to_compare",
    "early_finish",
    "continued",
    "ambiguous_repeat",
    "still_retrying",
    "not_reached",
    "cut_short",
    "other_api",
    "other_tools",
    "other_answer",
]
Reason = Literal[Passed, Acted, Missed, Wrong, Stopped, Failed, Excuse]
STOPPED: tuple[Reason, ...] = get_args(Stopped)
Form = Literal["python", "program", "gateway", "test"]
ID_HERE = "{id}"


class Ruling(NamedTuple):
    grade: Grade
    reason: Reason
    tolerated: bool = False  # a finding that is shown, and fails a run only with --fail-on


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    reason: str  # for the expectation
    before: str  # the bytes up to the damage
    after: str
    original: str = ""  # what the source has in place of `after`, where the damage changed bytes
    lost: str = ""  # text of the answer that the validator did not return
    kept: int = 0  # characters of it that the validator did return, or that a tool was run on
    got: str = ""  # what it returned from there on
    called: str = ""  # the tool calls that the model made, where others were run or returned
    ran: str = ""
    came_out: str = ""  # the end of what a gateway sent on
    exchange: tuple[str, ...] = ()  # each request, what it was answered, and what ran
    output: str = ""  # what it printed; kept with --only


class Run(Struct, frozen=True):
    """The record of a whole run. The last cell of a results file carries it, which shows that the file is whole."""

    inputs: str  # a digest of everything that shards must share
    shard: tuple[int, int]
    cells: int
    notes: tuple[str, ...]
    coverage: tuple[str, ...] = ()  # notes on the mutators that had no site
    sampled: bool = False
    validators: dict[str, "Described"] = {}
    controls_only: bool = False  # a smoke test, which needs no variant to be valid


class Described(Struct, frozen=True):
    form: Form
    rerun: str  # what runs one of its cells again, with ID_HERE for the cell's id


class Cell(Struct, omit_defaults=True, gc=False):
    validator: str
    id: str
    source: str
    dialect: str
    mutator: str
    ending: str
    expect: str
    grade: Grade
    reason: Reason
    kind: str  # of the source
    site: str  # its class
    turn: int  # the damaged one, from 1
    requests: int
    offset: int = 0
    size: int = 0
    did: str = ""  # what the validator did, or why the cell is not scored, in words
    finish_reason: str | None = None
    tolerated: bool = False
    recovered: bool = False
    repeated: bool = False  # it asked for the damaged turn again
    in_vain: bool = False  # it repeated a token cap or a lasting error with the same request
    flaky: bool = False
    reader: str = ""  # in a test: the code that read the stream
    evidence: Evidence | None = None
    run: Run | None = None
