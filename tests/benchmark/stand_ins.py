"""The least that a program can do in each role, run as `python -m tests.benchmark.stand_ins ROLE ARGUMENT...`."""

import asyncio
import pickle
import sys
import time
from contextlib import suppress
from pathlib import Path

from tests.streams import DONE, chunk

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def framed(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def serve(port, answer):
    import httptools
    import uvloop

    class Protocol(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.parser = transport, httptools.HttpRequestParser(self)

        def data_received(self, data):
            self.parser.feed_data(data)

        def on_message_complete(self):
            answer(self.transport)

    async def main():
        server = await asyncio.get_running_loop().create_server(Protocol, "127.0.0.1", int(port), backlog=1024)
        await server.serve_forever()

    uvloop.run(main())


def prebuilt(port, path):
    """Answers with the next of some responses, which are bytes already."""
    from itertools import cycle

    responses = cycle(pickle.loads(Path(path).read_bytes()))
    serve(port, lambda transport: transport.write(next(responses)))


def paced(port, events, gap):
    """Each event's text is the moment at which it was sent."""
    template, running = chunk({"content": "@"}), set()

    async def play(transport):
        transport.write(HEAD)
        for _ in range(int(events)):
            await asyncio.sleep(float(gap))
            transport.write(framed(template.replace(b"@", b"t=%.6f" % time.monotonic())))
        await asyncio.sleep(float(gap))
        transport.write(framed(chunk(finish="stop") + DONE) + b"0\r\n\r\n")

    serve(port, lambda transport: running.add(asyncio.create_task(play(transport))))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        globals()[sys.argv[1]](*sys.argv[2:])
