"""The least that a program can do in each role, run as `python -m tests.benchmark.stand_ins ROLE ARGUMENT...`."""

import asyncio
import sys
import time
from contextlib import suppress
from itertools import count

from streamcorpus.dialects.conversation import Draft, DraftCall
from streamcorpus.dialects.openai_chat import OpenAIChat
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


def calling(port, turns):
    """A model that calls a tool in all turns but the last."""
    numbers = count(1)

    def answer(transport):
        number = next(numbers)
        call = DraftCall(f"call_{number}", "read", ['{"path": ', '"/srv/files/', f'{number}.txt"', "}"])
        draft = Draft(calls=[call]) if number < int(turns) else Draft(["All ", "is ", "read", "."])
        transport.write(HEAD + b"".join(map(framed, [*OpenAIChat.stream_of(draft), b""])))

    serve(port, answer)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        globals()[sys.argv[1]](*sys.argv[2:])
