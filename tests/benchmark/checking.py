"""Microseconds to read one event: `streamcorpus.check`, the article's reader, and each vendor's SDK."""

import io

import requests

import streamcorpus
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import Response
from streamcorpus.transport.server import Server
from tests.benchmark.timing import best
from tests.slot import Slot
from tests.streams import SHARED, article_reader, pieces, stretched
from tests.vendors import READERS

EVENTS = 5000


class Chunked(io.RawIOBase):
    """What requests reads from, with the socket taken out."""

    def __init__(self, chunks):
        self.chunks = chunks

    def stream(self, size, decode_content):
        return iter(self.chunks)


def _article(chunks):
    names = {}
    exec(article_reader(), names)

    def read():
        response = requests.Response()
        response.raw, response.encoding = Chunked(chunks), "utf-8"
        assert names["read_stream"](response)[1]["ok"]

    return read


def run(folder, options):
    with Server() as server:
        slot = Slot(server)
        for name, read in READERS.items():
            yield from _dialect(name, read, slot)


def _dialect(name, read, slot):
    frames = stretched(
        f"{name}/text", EVENTS // (len(stretched(f"{name}/text", 2)) - len(stretched(f"{name}/text", 1)))
    )
    large, dialect, text = (
        pieces(b"".join(frames), 1 << 14),
        DEFAULT.dialects.named(name),
        streamcorpus.check(frames).text,
    )
    # The SDK gets large chunks in both rows, so that it is not charged for HTTP framing.
    slot.load(Response(200, {"content-type": dialect.framing.content_type}, large, "clean"))

    def sdk():
        assert read(slot.origin + dialect.base_path) == text

    for shape, chunks in {"a chunk per event": frames, "16 KiB chunks": large}.items():

        def ours(chunks=chunks):
            assert streamcorpus.check(chunks).ok

        peers = {"SDK": sdk} | (
            {"article's reader": _article(chunks)} if name == "openai-chat" and SHARED.is_dir() else {}
        )
        mine, *theirs = (seconds * 1e6 / len(frames) for seconds in best(ours, *peers.values(), rounds=9))
        for peer, micros in zip(peers, theirs, strict=True):
            yield f"`check`, {name}, {shape}", f"{mine:.2f} µs", f"{peer} {micros:.1f} µs", f"{micros / mine:.1f}×"
