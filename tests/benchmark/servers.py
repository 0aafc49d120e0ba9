"""`serve` and `record` beside aimock and mitmproxy, all on loopback."""

import asyncio
import json
import re
import socket
import statistics
import sys
import time
from contextlib import ExitStack

import httptools
import uvloop

from tests.benchmark.timing import STREAMCORPUS, listening
from tests.streams import QUESTION, cassette, chat, save

EVENTS, STREAMS, PACED_EVENTS, GAP = 500, 100, 100, 0.025


def _request(port, prompt="Hello?"):
    body = json.dumps(QUESTION | {"messages": [{"role": "user", "content": prompt}]}).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


class _Reply:
    done = False

    def on_message_complete(self):
        self.done = True


def _streams_a_second(port, seconds):
    """One kept-alive connection, with each response read to its end."""
    request, reply, count, buffer = _request(port), _Reply(), 0, bytearray(1 << 20)
    parser = httptools.HttpResponseParser(reply)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        started = time.perf_counter()
        while (elapsed := time.perf_counter() - started) < seconds:
            connection.sendall(request)
            reply.done, size = False, 0
            while not reply.done:
                size += (received := connection.recv_into(buffer))
                assert received
                parser.feed_data(memoryview(buffer)[:received])
            assert parser.get_status_code() == 200 and size > EVENTS * 100
            count += 1
    return count / elapsed


def _aimock(options, *arguments):
    return "node", options.aimock, "-h", "127.0.0.1", "-p", "{port}", "--log-level", "silent", *arguments


def _mitmproxy(options, folder, upstream, *arguments):
    listen = "--listen-host", "127.0.0.1", "-p", "{port}", "--set", f"confdir={folder / 'mitmproxy'}"
    return options.mitmdump, "-q", *listen, "--mode", f"reverse:http://127.0.0.1:{upstream}", *arguments


def serve(folder, options):
    path = save(folder / "chat.jsonl.zst", cassette(chat(["word "] * EVENTS)))
    with ExitStack() as stack:
        ports = {"ours": stack.enter_context(listening(STREAMCORPUS, "serve", path, "--port", "{port}"))}
        if options.aimock:
            fixture = {"match": {}, "response": {"content": "word " * EVENTS}, "chunkSize": 5, "latency": 0}
            (folder / "f.json").write_text(json.dumps({"fixtures": [fixture]}))
            ports["aimock"] = stack.enter_context(listening(*_aimock(options, "-f", folder / "f.json", "-l", "0")))
        if options.mitmdump:
            with listening(*_mitmproxy(options, folder, ports["ours"], "-w", folder / "flows")) as port:
                _streams_a_second(port, 0.001)
                time.sleep(0.5)
            settings = "server_replay_reuse=true connection_strategy=lazy server_replay_ignore_content=true"
            settings = [word for each in f"{settings} server_replay_extra=404".split() for word in ("--set", each)]
            replay = _mitmproxy(options, folder, ports["ours"], "-S", folder / "flows", *settings)
            ports["mitmproxy"] = stack.enter_context(listening(*replay))
        rounds = [{name: _streams_a_second(port, 1.5) for name, port in ports.items()} for _ in range(3)]
    rates = {name: max(each[name] for each in rounds) for name in ports}
    ours, work = rates.pop("ours"), f"`serve`, {EVENTS} events a stream"
    for peer, rate in rates.items():
        yield work, f"{ours:,.0f}/s", f"{peer} {rate:,.0f}/s", f"{ours / rate:.1f}×"
    if not rates:
        yield work, f"{ours:,.0f}/s", "no peer was given", ""


def _delays(port):
    """Milliseconds from each event being sent to its arrival, at the median and the 99th percentile."""
    delays = []

    async def stream(number):
        await asyncio.sleep(number * GAP * 0.37)  # spreads the streams evenly over a gap
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(_request(port, f"{number} {time.time()}"))
        while b"[DONE]" not in (data := await reader.read(1 << 16)):
            assert data
            now = time.monotonic()
            delays.extend(1000 * (now - float(sent)) for sent in re.findall(rb'"t=([\d.]+)"', data))
        await asyncio.sleep(0.05)
        writer.close()

    async def main():
        await asyncio.gather(*map(stream, range(STREAMS)))

    uvloop.run(main())
    assert len(delays) > 0.95 * STREAMS * PACED_EVENTS
    return statistics.median(delays), statistics.quantiles(delays, n=100)[-1]


def record(folder, options):
    with ExitStack() as stack:
        paced = sys.executable, "-m", "tests.benchmark.stand_ins", "paced", "{port}", PACED_EVENTS, GAP
        direct = stack.enter_context(listening(*paced))
        upstream = f"http://127.0.0.1:{direct}"
        proxies = {"ours": (STREAMCORPUS, "record", "--upstream", upstream, "-o", folder / "run", "--port", "{port}")}
        if options.aimock:
            (folder / "fixtures").mkdir()
            proxies["aimock"] = _aimock(options, "-f", folder / "fixtures", "--record", "--provider-openai", upstream)
        if options.mitmdump:
            live = "--set", "stream_large_bodies=1", "--set", "store_streamed_bodies=true", "-w", folder / "flows"
            proxies["mitmproxy"] = _mitmproxy(options, folder, direct, *live)
        ports = {"no proxy": direct} | {name: stack.enter_context(listening(*each)) for name, each in proxies.items()}
        rounds = [{name: _delays(port) for name, port in ports.items()} for _ in range(5)]
    delays = {name: [statistics.median(each[name][at] for each in rounds) for at in (0, 1)] for name in ports}
    ours, work = delays.pop("ours"), f"Delay through `record`, {STREAMS} paced streams, p50 and p99"
    for peer, (middle, tail) in delays.items():
        yield (
            work,
            f"{ours[0]:.2f}, {ours[1]:.2f} ms",
            f"{peer} {middle:.2f}, {tail:.2f} ms",
            f"{ours[1] / tail:.2f} of its p99",
        )
