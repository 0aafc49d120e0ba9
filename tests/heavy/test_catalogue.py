"""Each mutator catches a client that has just its bug, and the default sample loses no finding."""

import pytest

from streamcorpus.mutate.catalogue import Selection
from tests.mutate.bugs import CAUGHT_BY, CHAT, NARROW
from tests.mutate.in_process import cells, findings


@pytest.mark.parametrize("mutator", CAUGHT_BY)
def test_the_default_matrix_catches_the_bug_with_its_mutator(mutator):
    bug, dialect = CAUGHT_BY[mutator]
    assert mutator in dict(findings(cells(bug, dialect, Selection(), only=mutator)))


@pytest.mark.parametrize("bug", [*NARROW[::2], "swallows-rst", "emits-calls-at-each-finish"])
def test_the_default_matrix_gives_the_findings_of_the_wide_one(bug):
    """tests/scripts/compare_sample.py does this for every bug."""
    assert findings(cells(bug, CHAT, Selection())) == findings(cells(bug, CHAT, Selection(wide=True))) != set()
