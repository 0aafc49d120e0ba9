"""The size of the default plan."""

from collections import Counter

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import Exchange
from streamcorpus.dialects.conversation import Draft, DraftCall
from streamcorpus.dialects.openai_chat import OpenAIChat
from streamcorpus.matrix.casting import Facts, Part
from streamcorpus.matrix.plan import WHOLE_RUN, Plan
from streamcorpus.matrix.subject import Subject
from streamcorpus.mutate.catalogue import Selection
from streamcorpus.mutate.stream import Stream
from streamcorpus.redaction.redactor import redacted
from tests.streams import cassette

TEXT = Draft(["All ", "is ", "read", "."])


def call(tool):
    return Draft(calls=[DraftCall("call_1", tool, ['{"path": ', '"/srv/', 'a.txt"', "}"])])


def cells_by_stream(drafts, conversation):
    parts = []
    for number, draft in enumerate(drafts):
        exchange = redacted(Exchange("", 0, str(number), cassette(OpenAIChat.stream_of(draft))), DEFAULT)
        subject, facts = Subject(exchange.name, (exchange,), False), Facts.of(Stream(exchange, DEFAULT))
        parts.append(Part(subject, 0, exchange.name, "openai-chat", facts, conversation))
    counts = Counter()
    for segment in next(iter(Plan(parts, DEFAULT, Selection(), WHOLE_RUN))):
        counts[int(segment.subject.name)] += len(segment.picks)
    return [counts[number] for number in range(len(drafts))]


def test_a_turn_like_an_earlier_one_gets_one_cut_and_a_new_sort_of_turn_gets_every_mutator():
    counts = cells_by_stream([*[call("read")] * 20, call("write"), call("read"), TEXT], "run")
    assert {*counts[2:20], counts[21]} == {1}
    assert min(counts[0], counts[1], counts[20], counts[22]) > 50


def test_cells_grow_with_the_kinds_of_stream_and_not_with_their_number():
    few, many = (sum(cells_by_stream([TEXT, call("read")] * times, "")) for times in (1, 30))
    assert few == many > sum(cells_by_stream([TEXT] * 60, ""))
