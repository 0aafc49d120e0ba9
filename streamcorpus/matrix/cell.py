"""One validator on one variant, and the record of it. Every string in a cell is safe to print."""

from typing import Literal, get_args

from msgspec import Struct

Grade = Literal["missed", "wrong_text", "hung", "masked", "crashed", "false_alarm", "pass", "unscored"]
GRADES: tuple[Grade, ...] = get_args(Grade)  # worst first: silent loss before noise
FINDINGS = GRADES[:6]
FAILING = GRADES[:4]  # without a baseline


class Evidence(Struct, frozen=True, omit_defaults=True, gc=False):
    reason: str  # for the expectation
    before: str  # the bytes up to the damage
    after: str
    lost: str = ""  # text of the answer that the validator did not return
    got: str = ""  # what it returned from there on
    output: str = ""  # what it printed; kept with --only


class Run(Struct, frozen=True):
    """Rides on the last cell of a results file, which shows that the file is whole."""

    inputs: str  # a digest of everything that shards must share
    shard: tuple[int, int]
    cells: int
    arguments: tuple[str, ...]  # of a command that finds the same cassettes and labels again
    notes: tuple[str, ...]


class Cell(Struct, omit_defaults=True, gc=False):
    validator: str
    id: str
    source: str
    dialect: str
    mutator: str
    ending: str
    expect: str
    grade: Grade
    offset: int = 0
    size: int = 0
    did: str = ""  # what the validator did, or why the cell is not scored
    finish_reason: str | None = None
    flaky: bool = False
    evidence: Evidence | None = None
    run: Run | None = None
