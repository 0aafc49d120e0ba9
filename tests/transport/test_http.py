"""The rules of HTTP, in replay and through the recorder."""

import fcntl
import socket
import sys
import termios
import time
import zlib
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import load, system
from streamcorpus.core.model import Response
from streamcorpus.framing.coding import Inflater
from streamcorpus.transport import wire
from tests.commands import Raw, stop
from tests.streams import SSE, chat, pieces

BODY = b"".join(chat())


@pytest.fixture(params=["served", "recorded"])
def origin(request, cli, slot):
    slot.load(Response(200, SSE, chat(), "clean"))
    return slot.origin if request.param == "served" else cli.listen("record", "--upstream", slot.origin, "-o", "run")[1]


def exchange(origin, *messages):
    """Everything that comes back until the server closes."""
    address = urlsplit(origin)
    with socket.create_connection((address.hostname, address.port), timeout=10) as connection:
        connection.sendall(b"".join(messages))
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def test_http_1_0_gets_no_chunks(origin):
    head, _, body = exchange(origin, b"POST /x HTTP/1.0\r\ncontent-length: 2\r\n\r\n{}").partition(b"\r\n\r\n")
    assert body == BODY and b"chunked" not in head


def test_an_offer_to_upgrade_is_ignored(origin, slot):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    assert Raw(origin, b"the body", headers=offer).read().body == BODY
    assert slot.requests[0].body == b"the body" and not slot.requests[0].headers.keys() & offer.keys()


def test_head_and_204_have_no_body(origin, slot):
    last = b" /x HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n"
    assert exchange(origin, b"HEAD" + last).endswith(b"\r\n\r\n") and b"data:" not in exchange(origin, b"HEAD" + last)
    slot.load(Response(204, {}, [b"stray"], "clean"))
    assert exchange(origin, b"GET" + last).partition(b"\r\n\r\n")[2] == b""


def test_headers_that_connection_names_stop_at_the_recorder(cli, server):
    asked, fields = [], [("connection", "x-request-id"), ("x-request-id", "1"), ("etag", "2"), ("content-length", "0")]
    upstream = server.listen(
        lambda connection, request: (asked.append(request), connection.write(wire.head(200, fields)))
    )
    child, proxy = cli.listen("record", "--upstream", upstream, "-o", "run")
    got = Raw(proxy, headers={"connection": "x-hop", "x-hop": "1", "x-end": "2"}).read()
    stop(child)
    assert "x-hop" not in asked[0].headers and "x-end" in asked[0].headers
    assert "x-request-id" not in got.headers and load(cli.folder / "run/0001.jsonl.zst").response.headers == {
        "etag": "2"
    }


def test_raw_deflate_is_recorded(cli, slot):
    slot.load(Response(200, {"content-encoding": "deflate"}, pieces(zlib.compress(BODY, wbits=-15), 1), "clean"))
    child, proxy = cli.listen("record", "--upstream", slot.origin, "-o", "run")
    assert requests.post(proxy).content == BODY
    assert stop(child).status == 0 and load(cli.folder / "run/0001.jsonl.zst").body == BODY


@given(st.binary(min_size=1), st.sampled_from([15, -15, 31]), st.integers(1, 9))
def test_deflate_is_read_in_each_wrapping(data, wbits, size):
    inflater = Inflater("deflate")
    assert (
        b"".join(part for piece in pieces(zlib.compress(data, wbits=wbits), size) for part in inflater.feed(piece))
        == data
    )


def test_a_reset_waits_for_a_slow_reader(slot):
    chunks = [b"x" * (1 << 16)] * 16
    slot.load(Response(200, SSE, chunks, "rst"))
    got = Raw(slot.origin)
    time.sleep(0.05)
    assert (got.read().body, got.ending) == (b"".join(chunks), "rst")


@pytest.mark.skipif(sys.platform != "linux", reason="on macOS, the test above does this for real")
def test_a_reset_waits_on_what_macos_tells_of_its_send_buffer(slot, monkeypatch):
    """Linux's TIOCOUTQ counts the same bytes as SO_NWRITE does there."""
    ask = system.unsent_bytes

    def as_on_macos(connection):
        def getsockopt(level, option):
            assert (level, option) == (socket.SOL_SOCKET, 0x1024)
            return int.from_bytes(fcntl.ioctl(connection.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)

        return ask(SimpleNamespace(getsockopt=getsockopt))

    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(system, "unsent_bytes", as_on_macos)
    test_a_reset_waits_for_a_slow_reader(slot)
