"""Start a gateway, wait until it is ready, watch it, and stop it with all its children."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from streamcorpus import system
from streamcorpus.config.configuration import Configuration
from streamcorpus.config.settings import GatewaySettings
from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import Request
from streamcorpus.matrix.workers import strays
from streamcorpus.matrix.workers.process import START_SECONDS
from streamcorpus.replay import environment
from streamcorpus.replay.offline import Fence
from streamcorpus.transport.server import LOOPBACK, Server
from streamcorpus.validators.gateway.client import Call, connect
from streamcorpus.validators.gateway.placeholders import filled, names_in
from streamcorpus.validators.gateway.upstream import Upstream

_STOP_SECONDS = 2
_LOG_LINES = 20


class GatewayProcess:
    """Whatever it starts is stopped when `stack` closes. A gateway with a `url` is running, and is left so."""

    def __init__(self, settings: GatewaySettings, root: str, configuration: Configuration, stack: ExitStack) -> None:
        server = stack.enter_context(Server())
        self.upstream, self._fence = Upstream(server, settings.upstream_port or 0), Fence(server, configuration)
        self._log = stack.enter_context(system.scratch_file())
        self._child: subprocess.Popen[bytes] | None = None
        self._mark = os.urandom(8).hex()
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamcorpus-", ignore_cleanup_errors=True))
        self.url = settings.url or f"http://{LOOPBACK}:{_free_port()}"
        self.known = {
            "port": str(urlsplit(self.url).port or ""),
            "upstream": self.upstream.origin,
            "upstream_port": str(urlsplit(self.upstream.origin).port),
            "dir": folder,
        }
        used = names_in((settings.start, settings.env))
        if settings.config:
            used |= names_in(self._write_config(Path(root, settings.config), Path(folder)))
        elif "config" in used:
            raise StreamcorpusError("it uses {{config}}, and so needs `config`, the file to fill in")
        if settings.start:
            if "port" not in used:
                raise StreamcorpusError("nothing tells it where to listen; put {{port}} in `start`, `env` or `config`")
            stack.callback(self._stop)
            self._start(filled(settings.start, self.known), root, filled(settings.env, self.known))
        self._await(filled(settings.ready, self.known))

    def _write_config(self, template: Path, folder: Path) -> str:
        """Returns the template's text."""
        path = folder / template.name.removesuffix(".in")
        self.known["config"] = str(path)
        try:
            text = template.read_bytes().decode(errors="surrogateescape")
        except OSError as error:
            raise StreamcorpusError(f"cannot read its `config` {template}: {error.strerror}") from None
        path.write_bytes(filled(text, self.known).encode(errors="surrogateescape"))
        return text

    def _start(self, command: list[str], root: str, own: dict[str, str]) -> None:
        ours = environment.base_urls(self.upstream.origin) | self._fence.environment()
        try:
            self._child = subprocess.Popen(
                command,
                cwd=root,
                env=os.environ | ours | own | {strays.MARK: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,
            )
        except OSError as error:
            raise StreamcorpusError(f"cannot run {command[0]}: {error.strerror}") from None

    def _await(self, ready: str | None) -> None:
        until = time.monotonic() + START_SECONDS
        while True:
            self.check()
            if (obstacle := self._obstacle(ready)) is None:
                return
            if not self._child:
                raise StreamcorpusError(f"{obstacle}; start it, or correct its `url`")
            if time.monotonic() > until:
                raise StreamcorpusError(f"after {START_SECONDS} seconds, {obstacle}{self._last_words()}")
            time.sleep(0.03)

    def _obstacle(self, ready: str | None) -> str | None:
        if ready is None:
            with suppress(OSError):
                connect(self.url).close()
                return None
            return f"nothing listens at {self.url}"
        call, until = Call(self.url, Request("GET", ready)), time.monotonic() + 5
        while not (call.over or call.status) and time.monotonic() < until:
            call.read(0.1)
        call.close()
        return None if 0 < call.status < 500 else f"{self.url}{ready} gives {call.status or 'no answer'}"

    def check(self) -> None:
        if self._fence.refusals:
            raise StreamcorpusError(self._fence.refusals[0])
        if self._child and (status := self._child.poll()) is not None:
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            advice = "; `start` must keep it in the foreground" * (status == 0)
            raise StreamcorpusError(f"it {how}{advice}{self._last_words()}")
        if system.size_of(self._log.fileno()) > 16 * limits.MIB:
            self._log.truncate(0)

    def _last_words(self) -> str:
        lines = system.tail_of(self._log.fileno()).strip().splitlines()[-_LOG_LINES:]
        return "\n  ".join(["; the end of its log:", *lines]) if lines else "; it printed nothing"

    def _stop(self) -> None:
        """It is asked first, so that a launcher such as `docker run` can stop what is not our child."""
        try:
            if self._child:
                self._child.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(_STOP_SECONDS)
        finally:
            if self._child:
                system.kill_group(self._child.pid)
                self._child.wait()
            strays.kill(self._mark)


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
