import asyncio
import gzip
import http.server
import random
import resource
import select
import signal
import socket
import ssl
import sys
import threading
import time
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import httpx2
import openai
import pytest
import trustme

from streamcorpus import Recorder, StreamcorpusError, check, load
from streamcorpus.cassette import part
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core.model import WIRE_ENDINGS, Response
from streamcorpus.record import upstream
from streamcorpus.transport import wire
from tests.commands import Raw, eventually, stop
from tests.streams import SSE, chat, chunk, shipped
from tests.vendors import bedrock_client

WHOLE = chat()


def recorded(cli, folder="run"):
    return [load(path) for path in sorted((cli.folder / folder).glob("*.jsonl.zst"))]


def record(cli, origin, *options, **more):
    return cli.listen("record", "--upstream", origin, "-o", "run", *options, **more)


def test_every_ending_survives_record_and_replay(cli, slot):
    child, proxy = record(cli, slot.origin, "--idle-timeout=0.3", "--tag=a", "--note=why")
    sent = [*WHOLE[:2], "data: é".encode()[:-1]]
    for ending in WIRE_ENDINGS:
        slot.load(Response(200, SSE, sent, ending))
        got = Raw(proxy, {"model": ending}).read(timeout=1 if ending == "hold" else 20)
        assert (got.body, got.ending) == (b"".join(sent), ending)
    assert f"0005.jsonl.zst  rst  {sum(map(len, sent)):,} bytes  first byte" in stop(child).err
    assert [(each.ending, each.meta.tags, each.meta.note) for each in recorded(cli)] == [
        (e, ("a",), "why") for e in WIRE_ENDINGS
    ]
    _, replay = cli.listen("serve", "run")
    for ending in WIRE_ENDINGS:
        got = Raw(replay, {"model": ending}).read(timeout=0.5 if ending == "hold" else 20)
        assert (got.chunks, got.ending) == ([b"".join(sent)] if ending in ("close", "short") else sent, ending)


def test_a_reset_that_comes_with_the_last_bytes_is_no_ordinary_end(cli, server):
    held = []
    child, proxy = record(cli, server.listen(lambda connection, _: held.append(connection)))
    client = Raw(proxy)
    eventually(lambda: held)
    child.send_signal(signal.SIGSTOP)  # so that it finds both waiting

    async def answer():
        held[0].send(wire.encode(Response(200, SSE, WHOLE[:2], "rst"), may_chunk=False))

    server.run(answer())
    eventually(lambda: held[0].gone)
    child.send_signal(signal.SIGCONT)
    assert (client.read().body, client.ending, recorded(cli)[0].ending) == (b"".join(WHOLE[:2]), "rst", "rst")


def test_a_reset_after_megabytes_loses_no_byte(cli, slot):
    sent = [b"data: %d %s\n\n" % (number, b"x" * 9000) for number in range(900)]
    slot.load(Response(200, SSE, sent, "rst"))
    client = Raw(record(cli, slot.origin)[1])
    time.sleep(0.3)  # a slow reader makes the buffers fill
    assert (client.read().body, client.ending) == (recorded(cli)[0].body, "rst") == (b"".join(sent), "rst")


@pytest.mark.parametrize("zipped", [False, True])
def test_each_chunk_is_passed_on_before_the_next_exists(cli, server, zipped):
    held, member = [], zlib.compressobj(wbits=31)
    coded = [member.compress(each) + member.flush(zlib.Z_SYNC_FLUSH) for each in WHOLE] if zipped else WHOLE
    head = wire.head(200, [("transfer-encoding", "chunked"), *[("content-encoding", "gzip")] * zipped])
    origin = server.listen(lambda connection, _: (held.append(connection), connection.write(head)))

    async def send(data):
        held[0].write(data)

    with httpx2.stream("POST", record(cli, origin)[1]) as response:
        arriving = response.iter_bytes()
        for plain, sent in zip(WHOLE, coded, strict=True):
            server.run(send(wire.chunk(sent)))
            assert next(arriving) == plain
        server.run(send(wire.chunk(member.flush()) * zipped + wire.LAST_CHUNK))
        assert list(arriving) == []
    assert (recorded(cli)[0].chunks, recorded(cli)[0].response.coding) == (WHOLE, "gzip" if zipped else None)


def test_a_client_that_leaves_is_not_the_providers_fault(cli, slot):
    child, proxy = record(cli, slot.origin)
    for chunks in (WHOLE, WHOLE[:3]):
        slot.load(Response(200, SSE, chunks, "hold"))
        Raw(proxy).until(b"".join(chunks)).socket.close()
    stop(child)
    after, before = cli("check", "run", "--json").rows
    assert after["ok"] and (before["ok"], before["ending"], before["action"]) == (False, "client_left", "fail")
    assert "left out 0002: the client hung up" in cli("mutate", "run", "--dry-run", "--mutator=control").err


def test_an_endless_stream_is_capped_and_stays_live(cli, slot):
    slot.load(Response(200, SSE, WHOLE[:1], "hold", pulse=chunk({"content": "more " * 99})))
    client = Raw(record(cli, slot.origin, "--max-bytes=2000")[1])
    while len(client.body) < 6000:
        client.step()
    (capped,) = eventually(lambda: recorded(cli))
    assert (capped.ending, client.ending) == ("capped", None) and 2000 < len(capped.body) < 3000


def test_errors_redirects_and_plain_replies_are_recorded_too(cli, slot, closed_port):
    child, proxy = record(cli, slot.origin)
    elsewhere = {"location": f"http://127.0.0.1:{closed_port}/"}
    for response in (Response(429, {}, [b"{}"]), Response(307, elsewhere), Response(204)):
        slot.load(response)
        assert Raw(proxy, b"", "/v1/models", method="GET").read().status == response.status
    stop(child)
    assert [(each.status, each.ending) for each in recorded(cli)] == [(429, "clean"), (307, "clean"), (204, "clean")]


def test_the_proxy_goes_only_to_its_upstream(cli, slot, closed_port):
    _, proxy = record(cli, slot.origin)
    assert Raw(proxy, headers={"host": "rebound.test"}).read().status == 403
    assert Raw(proxy, path=f"http://127.0.0.1:{closed_port}/").read().status == 403
    assert slot.requests == []
    Raw(proxy, path=f"//127.0.0.1:{closed_port}/x").read()
    assert slot.requests[0].headers["host"] == slot.origin.removeprefix("http://")


def test_200_streams_at_once_into_a_shared_folder(cli, server):
    def answer(connection, request):
        chunks = chat([f"{request.body.decode()}.{number} " for number in range(20)])
        connection.send(wire.encode(Response(200, SSE, chunks, "clean", [n / 50 for n in range(23)])), speed=1)

    origin = server.listen(answer)
    proxies = [record(cli, origin) for _ in range(2)]
    with ThreadPoolExecutor(200) as threads:
        bodies = list(threads.map(lambda number: Raw(proxies[number % 2][1], number).read().body, range(200)))
    assert [stop(child).status for child, _ in proxies] == [0, 0]
    assert {int(each.request.body): each.body for each in recorded(cli)} == dict(enumerate(bodies))
    assert all(check(body).text.startswith(f"{number}.0 {number}.1") for number, body in enumerate(bodies))


def test_50_kills_lose_nothing_that_the_client_had(cli, server):
    chunks, chance = chat([f"word{number} " for number in range(400)]), random.Random(1)
    paced = wire.encode(Response(200, SSE, chunks, "hold", [number / 4000 for number in range(len(chunks))]))
    origin = server.listen(lambda connection, _: connection.send(paced, speed=1))

    def kill(number, delay):
        child, proxy = cli.listen("record", "--upstream", origin, "-o", f"run{number}")
        client = Raw(proxy).until(chunks[0])
        time.sleep(delay)
        child.kill()
        child.wait()
        (path,) = part.recover(cli.folder / f"run{number}", DEFAULT)
        return client.read().body, load(path)

    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(kill, range(50), [chance.uniform(0, 0.08) for _ in range(50)]))
    assert all(cassette.ending == "interrupted" and cassette.body.startswith(had) for had, cassette in results)
    assert len({len(had) for had, _ in results}) > 10


def test_an_interrupted_recording_is_never_taken_for_a_whole_one(cli, slot):
    slot.load(Response(200, SSE, WHOLE, "hold"))
    child, proxy = record(cli, slot.origin)
    client = Raw(proxy).until(b"[DONE]")
    assert "nothing to recover" in cli("recover", "run").err  # its recorder is alive
    child.kill()
    client.read()
    (verdict,) = cli("check", "run", "--json").rows
    assert (verdict["ok"], verdict["ending"], verdict["chars"]) == (False, "interrupted", 17)
    assert (
        "recovered an interrupted recording" in cli("record", "--upstream", slot.origin, "-o", "run", "--", "true").err
    )
    assert Raw(cli.listen("serve", "run")[1]).read().ending == "fin"


def test_a_full_disk_is_loud_and_leaves_the_live_stream_alone(cli, slot):
    chunks = chat([random.Random(number).randbytes(200).hex() for number in range(100)])
    slot.load(Response(200, SSE, chunks, "clean"))
    child, proxy = record(cli, slot.origin)
    resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (8000, 8000))
    client = Raw(proxy).read()
    done = stop(child)
    assert (client.chunks, client.ending, done.status) == (chunks, "clean", 2) and "RECORDING FAILED" in done.err
    cli("recover", "run")
    (kept,) = recorded(cli)
    assert kept.ending == "interrupted" and kept.chunks == chunks[: len(kept.chunks)] and len(kept.chunks) > 5


def test_a_command_gets_the_base_urls_and_keeps_its_status(cli, slot, server):
    other = server.listen(lambda connection, _: connection.send(wire.encode(Response(201))))
    slot.load(Response(200, SSE, WHOLE, "clean"))
    program = """import os, urllib.request
for name in ('OPENAI_BASE_URL', 'OLLAMA_HOST'): urllib.request.urlopen(os.environ[name] + '/x')
exit(7)"""
    upstreams = "--upstream", f"{slot.origin}/openai/v1", "--upstream", f"ollama={other}"
    assert cli("record", *upstreams, "-o", "run", "--", sys.executable, "-c", program).status == 7
    assert [each.request.url for each in recorded(cli)] == [f"{slot.origin}/openai/v1/x", f"{other}/x"]
    assert upstream.parse(["Anthropic"])[0].url("/v1/messages") == "https://api.anthropic.com/v1/messages"


def test_an_unreachable_upstream_is_one_line(cli, closed_port):
    child, proxy = record(cli, f"http://127.0.0.1:{closed_port}")
    assert Raw(proxy).read().status == 502
    assert f"cannot reach the upstream http://127.0.0.1:{closed_port}" in stop(child).error
    assert [path.name for path in (cli.folder / "run").iterdir()] == [".gitignore"]


@contextmanager
def standard_server(handler, context=None):
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None, "protocol_version": "HTTP/1.1"})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), quiet) as running:
        if context:
            running.socket = context.wrap_socket(running.socket, server_side=True)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running.server_port
        running.shutdown()


class Streams(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.wfile.write(wire.encode(Response(200, SSE, chat([self.path]), "clean")).data)


@pytest.fixture
def context(cli):
    """A server's TLS context, from an authority whose certificate is in `ca.pem`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(cli.folder / "ca.pem")
    return context


def test_a_conversation_over_tls_replays_with_the_server_stopped(cli, context):
    class Invents(Streams):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(wire.encode(Response(200, SSE, chat(uuid.uuid4().hex[:8]), "clean")).data)

    def converse(origin):
        client, messages = openai.OpenAI(base_url=f"{origin}/v1", api_key="k"), []
        for question in ("One?", "Two?", "Three?"):
            messages.append({"role": "user", "content": question})
            chunks = client.chat.completions.create(model="m", messages=messages, stream=True)
            messages.append({"role": "assistant", "content": "".join(c.choices[0].delta.content or "" for c in chunks)})
        return [message["content"] for message in messages[1::2]]

    with standard_server(Invents, context) as port:
        child, proxy = record(cli, f"https://127.0.0.1:{port}", "--ca-file=ca.pem")
        live = converse(proxy)
        assert stop(child).status == 0
    assert len(set(live)) == 3 and converse(cli.listen("serve", "run")[1]) == live


def test_tls_is_verified_and_goes_through_the_usual_proxy(cli, context):
    tunnels = []

    class Tunnel(Streams):
        def do_CONNECT(self):
            tunnels.append((self.path, self.headers["proxy-authorization"]))
            with socket.create_connection(("127.0.0.1", port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                ends = {far: self.connection, self.connection: far}
                while data := (ready := select.select(ends, [], [])[0][0]).recv(1 << 16):
                    ends[ready].sendall(data)

    with standard_server(Streams, context) as port, standard_server(Tunnel) as middle:
        origin, via = f"https://127.0.0.1:{port}", f"http://u:p@127.0.0.1:{middle}"
        assert b"CERTIFICATE_VERIFY_FAILED" in Raw(record(cli, origin)[1]).read().body
        for env in ({}, {"HTTPS_PROXY": via, "NO_PROXY": "127.0.0.1"}, {"HTTPS_PROXY": via}):
            assert check(Raw(record(cli, origin, "--ca-file=ca.pem", env=env)[1]).read().chunks).ok
        assert tunnels == [(f"127.0.0.1:{port}", "Basic dTpw")]
        forwarded = Raw(record(cli, f"http://127.0.0.1:{port}", env={"HTTP_PROXY": via})[1]).read()
        assert check(forwarded.chunks).text == f"http://127.0.0.1:{port}/v1/chat/completions"
    assert len(recorded(cli)) == 4


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize("is_async", [False, True])
def test_recording_in_process(tmp_path, slot, library, is_async):
    def read(recorder, leave):
        with recorder.attach(library.Client()).stream("POST", slot.origin, content=iter([b"{", b"}"])) as response:
            return next(response.iter_bytes()) if leave else response.read()

    async def read_async(recorder, leave):
        async with recorder.attach(library.AsyncClient()).stream("POST", slot.origin, content=b"{}") as response:
            return await anext(response.aiter_bytes()) if leave else await response.aread()

    zipped = Response(200, {"content-encoding": "gzip"}, [gzip.compress(b"".join(WHOLE))], "clean")
    with Recorder(tmp_path) as recorder:
        for response in (zipped, *(Response(200, SSE, WHOLE[:1], ending) for ending in WIRE_ENDINGS)):
            slot.load(response)
            try:
                leave = response.ending == "hold"  # only a live stream can be left before its end
                got = asyncio.run(read_async(recorder, leave)) if is_async else read(recorder, leave)
                assert got == (b"".join(WHOLE) if response is zipped else WHOLE[0])
            except library.TransportError:
                assert response.ending in ("fin", "short", "rst")
    cassettes = [load(path) for path in recorder.paths]
    assert [each.ending for each in cassettes] == ["clean", *WIRE_ENDINGS[:-1], "client_left"]
    assert [each.body for each in cassettes] == [b"".join(WHOLE), *WHOLE[:1] * 6]
    assert {each.request.body for each in cassettes} == {b"{}"}


def test_botocore_is_recorded_live_and_replays(cli, slot):
    stream = shipped("bedrock-converse/text").cassette
    with Recorder(cli.folder / "run") as recorder:
        client = recorder.attach(bedrock_client(slot.origin))
        slot.load(stream.response)
        live = list(client.converse_stream(modelId="a:0", messages=[])["stream"])
        slot.load(Response(200, {}, stream.chunks[:2], "hold"))
        assert next(iter(client.converse_stream(modelId="b", messages=[])["stream"])) == live[0]
        slot.load(Response(200, {}, [b"{}"], "clean"))
        assert client.invoke_model(modelId="c", body=b"{}")["body"].read() == b"{}"
    assert [(each.body, each.ending) for each in recorded(cli)] == [
        (stream.body, "clean"),
        (stream.chunks[0], "client_left"),
        (b"{}", "clean"),
    ]
    assert (
        list(bedrock_client(cli.listen("serve", "run")[1]).converse_stream(modelId="a:0", messages=[])["stream"])
        == live
    )


def test_a_failure_in_process_is_raised_after_the_stream(tmp_path, slot):
    slot.load(Response(200, SSE, WHOLE, "clean"))
    recorder = Recorder(tmp_path / "run")
    (tmp_path / "run").rename(tmp_path / "gone")
    assert recorder.attach(httpx2.Client()).post(slot.origin).content == b"".join(WHOLE)
    with pytest.raises(StreamcorpusError, match="1 recording"):
        recorder.close()


def test_a_providers_url_is_not_sent_other_providers_keys():
    assert [each.sdks for each in upstream.parse(["https://api.anthropic.com", "https://api.groq.com/openai/v1"])] == [
        ("anthropic",),
        ("groq", "openai"),
    ]


def test_500_streams_at_once_under_the_usual_limit_of_open_files(cli, server):
    held = []
    origin = server.listen(lambda connection, _: held.append(connection))

    def usual_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    async def answer():
        for connection in held:
            connection.send(wire.encode(Response(200, SSE, WHOLE, "clean")))

    child, proxy = record(cli, origin, preexec_fn=usual_limit)
    clients = [Raw(proxy, number) for number in range(500)]
    eventually(lambda: len(held) == 500)
    server.run(answer())
    assert {client.read().status for client in clients} == {200}
    assert stop(child).status == 0 and len(recorded(cli)) == 500


def test_a_connection_that_fails_leaves_no_descriptor_and_no_file(tmp_path, closed_port):
    origin = f"http://127.0.0.1:{closed_port}"
    with Recorder(tmp_path) as recorder:
        plain, bedrock = recorder.attach(httpx2.Client()), recorder.attach(bedrock_client(origin))
        for fail in (lambda: plain.post(origin), lambda: bedrock.converse_stream(modelId="a", messages=[])):
            with pytest.raises(Exception, match=r"(?i)connect"):
                fail()
            assert not list(tmp_path.glob("*.part"))


def test_the_recorder_says_when_a_mask_changes_the_answer(cli, slot):
    slot.load(Response(200, SSE, chat(["ticket", "-12"]), "clean"))
    child, proxy = record(cli, slot.origin, r"--redact=ticket-\d+")
    Raw(proxy).read()
    assert "a mask changed its answer" in stop(child).err
