"""Keep this process on loopback, also where a test has no cassette or vcrpy is told to ignore a host."""

import ipaddress
import os
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pytest


class Loopback:
    """An audit hook, because plugins that block the network put the socket's own methods back after each test."""

    def __init__(self, allowed: Iterable[str], patch: pytest.MonkeyPatch) -> None:
        self._allowed = {"localhost", *(each.removeprefix("*.").lower() for each in allowed)}
        self._addresses: set[str] = set()
        self.refused: set[str] = set()
        self.is_up = False
        patch.setattr(self, "is_up", True)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            patch.delenv(name)  # a proxy on loopback would pass a request on
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" and self.is_up and arguments[0]:
            self._look_up(os.fsdecode(arguments[0]).lower())
        elif event in ("socket.connect", "socket.sendto") and self.is_up and isinstance(arguments[1], tuple):
            self._check(str(arguments[1][0]))

    def _look_up(self, host: str) -> None:
        self._check(host)
        if host not in self._addresses and not _is_local(host):  # the connection will be to one of its addresses
            self._addresses.add(host)
            with suppress(OSError):
                self._addresses.update(str(each[4][0]) for each in socket.getaddrinfo(host, None))

    def _check(self, host: str) -> None:
        is_allowed = any(each in (host, "*") or host.endswith(f".{each}") for each in self._allowed)
        if not (is_allowed or host in self._addresses or _is_local(host)):
            self.refused.add(host)
            raise PermissionError(f"--streamcorpus-mutate sends nothing to {host}; `allow_hosts` lets a host through")


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host in ("", "localhost")
    return address.is_loopback or address.is_unspecified
