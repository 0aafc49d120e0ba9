"""The real command line, and a client that shows exactly what came over the socket."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from typing import NamedTuple
from urllib.parse import urlsplit

import httptools

from tests.streams import QUESTION


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n") if line]

    @property
    def error(self):
        """The one line of a run that was invalid."""
        lines = [line for line in self.err.splitlines() if line.lower().startswith("error:")]
        assert (self.status, len(lines)) == (2, 1), self
        return lines[0]


class Cli:
    def __init__(self, folder):
        self.folder, self.children = folder, []

    def _command(self, arguments, env):
        command = [sys.executable, "-P", "-m", "streamcorpus", *map(str, arguments)]
        return {"args": command, "cwd": self.folder, "env": os.environ | (env or {})}

    def __call__(self, *arguments, stdin=b"", env=None, **options):
        done = subprocess.run(**self._command(arguments, env), input=stdin, capture_output=True, timeout=120, **options)
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        return Done(done.returncode, done.stdout.decode(errors="surrogateescape"), done.stderr.decode())

    def start(self, *arguments, env=None, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.children.append(subprocess.Popen(**self._command(arguments, env), **pipes, **options))
        return self.children[-1]

    def listen(self, *arguments, **options):
        child = self.start(*arguments, **options)
        for line in child.stderr:
            if line.startswith("listening on "):
                return child, line.split()[-1]
        raise AssertionError("it never listened")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def pytest(self, *arguments, plugins=(), env=None):
        chosen = [word for name in ("streamcorpus.pytest_plugin", *plugins) for word in ("-p", name)]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **(env or {})}
        command = [sys.executable, "-m", "pytest", "-q", *chosen, *arguments]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        return Done(done.returncode, done.stdout, done.stderr)


def stop(child):
    child.terminate()
    err = child.communicate(timeout=20)[1]
    assert "Traceback" not in err, err
    return Done(child.returncode, "", err)


def eventually(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


class Raw:
    """One request. `read` goes on until the response ends, one way or another."""

    def __init__(self, url, body=QUESTION, path="/v1/chat/completions", headers=None, method="POST"):
        address, data = urlsplit(url), body if isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"host": address.netloc, "content-length": len(data), **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.socket = socket.create_connection((address.hostname, address.port), timeout=20)
        self.socket.sendall(f"{method} {path} HTTP/1.1\r\n{head}\r\n".encode() + data)
        self.parser = httptools.HttpResponseParser(self)
        self.headers, self.chunks, self.ending, self._new_chunk = {}, [], None, True

    def on_header(self, name, value):
        self.headers[name.decode().lower()] = value.decode()

    def on_chunk_header(self):
        self._new_chunk = True

    def on_body(self, data):
        self.chunks += [b""] * self._new_chunk
        self.chunks[-1] += data
        self._new_chunk = False

    def on_message_complete(self):
        self.ending = "clean"

    @property
    def body(self):
        return b"".join(self.chunks)

    @property
    def status(self):
        return self.parser.get_status_code()

    def step(self):
        try:
            data = self.socket.recv(1 << 20)
        except ConnectionResetError:
            self.ending = "rst"
        except TimeoutError:
            self.ending = "hold"
        else:
            self.parser.feed_data(data)
            if not data:
                sized, chunked = "content-length" in self.headers, "transfer-encoding" in self.headers
                self.ending = "short" if sized else "fin" if chunked else "close"

    def until(self, wanted):
        while wanted not in self.body:
            assert not self.ending
            self.step()
        return self

    def read(self, timeout=20):
        with self.socket:
            self.socket.settimeout(timeout)
            while not self.ending:
                self.step()
        return self
