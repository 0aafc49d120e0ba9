"""The code blocks of a page of the docs."""

import re
from typing import NamedTuple

from tests.streams import ROOT


class Block(NamedTuple):
    language: str
    name: str | None  # of the file, if its first line is a comment that gives one
    text: str


def blocks(page):
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.S | re.M):
        named = re.match(r"(?:#|//) (\w+\.\w+)\n", text)
        yield Block(language, named and named[1], text)
