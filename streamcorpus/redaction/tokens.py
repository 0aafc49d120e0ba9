"""Blank the members that spell a text a second time, token by token, where no search for a secret can see it.

As with any mask, the length and the JSON's syntax stay as they were. Probabilities are kept.
"""

import re

from streamcorpus.core import jsontext
from streamcorpus.redaction import markers

_OF_PROMPT = rb'"(?:prompt_logprobs|prompt_token_ids)"\s*+:\s*+(?=\[)|"context"\s*+:\s*+(?=\[\s*+\d)'
OF_PROMPT = re.compile(_OF_PROMPT)
OF_ANY_TEXT = re.compile(rb'"(?:logprobs|logprobsResult|token_ids)"\s*+:\s*+(?=[\[{])|' + _OF_PROMPT)
_PART = re.compile(
    rb"[\s,:]*+(?:(?P<string>%s)(?=\s*+(?P<key>:)?)|(?P<open>[\[{])|(?P<close>[\]}])|(?P<id>\d++(?![.eE]))"
    rb"|[-\d][\w.+-]*+|null|true|false|NaN|Infinity)" % jsontext.STRING
)
# Any other key is itself a token, as in the `top_logprobs` of legacy completions.
_KEYS = frozenset(
    b"content refusal token tokens bytes id text text_offset token_ids logprob logprobs token_logprobs top_logprobs"
    b" topLogprobs rank decoded_token candidates topCandidates chosenCandidates tokenId logProbability"
    b" logProbabilitySum".split()
)


def blanked(data: bytes, members: re.Pattern[bytes]) -> bytes:
    """Tokens become asterisks, and their ids and bytes become ones."""
    if not members.search(data):
        return data
    blank, at = bytearray(data), 0
    while member := members.search(data, at):
        at, depth = member.end(), 0
        while part := _PART.match(data, at):  # a value that is cut or damaged ends where JSON does
            at = part.end()
            if part["id"] and part["id"] != b"0":
                blank[part.start("id") : at] = b"1" * len(part["id"])
            elif part["string"] and not (part["key"] and part["string"][1:-1] in _KEYS):
                blank[part.start("string") + 1 : at - 1] = re.sub(rb"[^\r\n]", b"*", part["string"][1:-1])
            if not (depth := depth + bool(part["open"]) - bool(part["close"])):
                break
    return bytes(blank)


_CONTEXT = re.compile(rb'("context"\s*+:\s*+)(\[\s*+\d[\d\s,]*+\])')


def without_context(body: bytes) -> bytes:
    """Ollama's `context` is an earlier prompt and answer as token ids, and nothing shows what they spell.

    Two tags stand for it: of the ids, and of the blanked ids that a client gets on replay and hands back.
    """

    def marker(match: re.Match[bytes]) -> bytes:
        forms = match[0], blanked(match[0], OF_PROMPT)
        tags = (markers.tag(re.sub(rb"\s", b"", form)).encode() for form in forms)
        return match[1] + b'"<redacted-%s-%s>"' % tuple(tags)

    return _CONTEXT.sub(marker, body)
