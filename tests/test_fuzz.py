"""No input makes a parser raise anything but our own error. Values of the wrong type find more than noise does."""

import json
from contextlib import suppress

import yaml
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import StreamcorpusError, check
from streamcorpus.cassette import file, lines
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.core import jsontext
from streamcorpus.core.model import Cassette, Exchange
from streamcorpus.framing import FRAMINGS
from streamcorpus.interop import export, files
from streamcorpus.matrix import baseline_file as baseline
from streamcorpus.mutate import catalogue
from streamcorpus.mutate.stream import Stream
from streamcorpus.redaction.redactor import redacted
from streamcorpus.transport import wire
from tests.interop.test_interop import FORMATS
from tests.streams import SHIPPED, cassette, chat, pieces, shipped

scalars = (
    st.none() | st.booleans() | st.integers(-2, 2**70) | st.floats() | st.sampled_from(["", "x", "\ud800", "stop", "{"])
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["a", "type", "text", "index"]), inner, max_size=2)
    ),
    max_leaves=4,
)
syntax = st.sampled_from(
    [
        b"data:",
        b"event: error",
        b"\n",
        b"\r",
        b"{",
        b"}",
        b"[",
        b"]",
        b'"',
        b"\\",
        b",",
        b" ",
        b"\0",
        b"\xef\xbb\xbf",
        b"[DONE]",
    ]
)
noise = st.lists(syntax | st.binary(max_size=4), max_size=30).map(b"".join)
SOURCES = [Stream(shipped(name), DEFAULT).source.outline for name in SHIPPED if "long" not in name]


def places(value):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield value, key
        yield from places(child)


def disturb(document, data):
    parent, key = data.draw(st.sampled_from(list(places(document))))
    if data.draw(st.booleans()):
        parent[key] = data.draw(values)
    else:
        del parent[key]
    return document


def cassettes_in(data, name):
    return [each for each in files.parse(data, DEFAULT.dialects, name) if isinstance(each, Cassette)]


def use(found):
    """All that a command does with a cassette after reading it."""
    exchange = redacted(Exchange("", 0, "a", found), DEFAULT)
    jsontext.line(check_cassette(found, DEFAULT.dialects).record())
    files.is_stream(found, DEFAULT.dialects)
    wire.encode(exchange.cassette.response)
    export.to_har([exchange.cassette], DEFAULT.dialects)
    assert file.parse(file.pack(exchange.cassette)).body == exchange.cassette.body
    return exchange


@given(st.sampled_from(list(FRAMINGS.values())), noise, st.integers(1, 9))
def test_framing(framing, body, size):
    whole, gradual = framing(), framing()
    assert whole.feed(body) == [event for piece in pieces(body, size) for event in gradual.feed(piece)]
    assert whole.flush() == gradual.flush()
    assert b"".join(raw for raw, _ in framing.split(body)) == body


@given(noise, st.none() | st.sampled_from([each.name for each in DEFAULT.dialects]))
def test_the_checker_on_noise(body, dialect):
    assert not check([body], dialect=dialect).ok


@given(st.sampled_from(SOURCES), st.data())
def test_dialects_and_mutators_on_events_of_the_wrong_shape(source, data):
    frame = data.draw(st.sampled_from([frame for frame in source.frames if frame.data.startswith(b"{")]))
    chunks = source.with_payloads({frame.index: jsontext.dumps(disturb(json.loads(frame.data), data))})
    exchanges = catalogue.mutable([use(cassette(chunks, url=source.dialect.path))], DEFAULT.dialects)[0]
    mutator = data.draw(st.sampled_from([name for name in catalogue.mutators(DEFAULT) if name != "huge-line"]))
    for variant in catalogue.select(exchanges, DEFAULT, catalogue.Selection((mutator,), ("clean",))):
        assert variant.response().ending == "clean"


@given(st.sampled_from([name for name in FORMATS if name.endswith(("json", "yaml", "har"))]), st.data())
def test_importers_on_documents_of_the_wrong_shape(name, data):
    document = disturb(yaml.safe_load(FORMATS[name]), data)
    text = yaml.safe_dump(document) if name.endswith("yaml") else json.dumps(document)
    with suppress(StreamcorpusError):
        for found in cassettes_in(text.encode(), name):
            use(found)


@given(st.sampled_from(list(FORMATS)), st.data())
def test_importers_on_damaged_bytes(name, data):
    at = data.draw(st.integers(0, len(FORMATS[name])))
    with suppress(StreamcorpusError):
        damaged = FORMATS[name][:at] + data.draw(noise) + FORMATS[name][at + data.draw(st.integers(0, 9)) :]
        for found in cassettes_in(damaged, name):
            use(found)


@given(st.data())
def test_the_cassette_reader_on_lines_of_the_wrong_shape(data):
    variant = catalogue.find(
        [redacted(Exchange("", 0, "a", cassette(chat(["a"]))), DEFAULT)], DEFAULT, "a:rechunk:one-piece:rst"
    )
    original = data.draw(st.sampled_from([variant.cassette(), variant.stream.cassette]))
    records = disturb([json.loads(line) for line in lines.encode(original, checksum=False).splitlines()], data)
    with suppress(StreamcorpusError):
        assert use(file.parse("\n".join(map(json.dumps, records)).encode())).cassette.body == original.body


@given(
    st.lists(
        st.sampled_from(["v", "d/m", "clean=", "pass", "missed", "+", " ", "\n", "#", "\0", "=", " at s", " text "]),
        max_size=14,
    ),
    st.sampled_from("12"),
)
def test_the_baseline_reader(tmp_path_factory, words, version):
    path = tmp_path_factory.getbasetemp() / "fuzzed-baseline"
    path.write_text(f"# streamcorpus baseline, format {version}\n" + "".join(words))
    with suppress(StreamcorpusError):
        baseline.write(path, known := baseline.read(path))
        assert baseline.read(path) == known
