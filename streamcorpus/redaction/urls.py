"""A URL as it may be stored."""

import re
from urllib.parse import unquote

from streamcorpus.redaction import in_text, markers, names
from streamcorpus.redaction.masker import Masker
from streamcorpus.redaction.spans import Level, merged
from streamcorpus.redaction.values import looks_generated

_USERINFO = re.compile(r"(?<=://)([^/?#]*)@")
_PARAMETER = re.compile(r"(?<=[?&])([^=&#?]+)=([^&#>]*)")
_OWNER = re.compile(r"(/(?:accounts|projects|organizations|subscriptions)/|/bot(?=\d+:))([^/?>]+)")


def parameter_level(name: str, value: str) -> Level | None:
    means, generated = names.meaning(name.encode(errors="replace")), looks_generated(value.encode(errors="replace"))
    if means == "secret" or name.lower() in ("key", "token") or names.names_signature(name):
        return "credential"
    if means == "token" or (name == "code" and generated):  # Azure Functions call their key `code`
        return "credential" if generated else "private"
    return "private" if means == "key" or names.names_account(name) or names.names_session(name) else None


def redacted(url: str, masker: Masker) -> str:
    def hide(value: str, kind: str, level: Level) -> str:
        if not markers.is_hidden(value):
            masker.found.add(kind)
            masker.learn(unquote(value), level)
        return markers.in_url(unquote(value), level)

    def login(match: re.Match[str]) -> str:
        for part in (match[1], match[1].rpartition(":")[2]):
            hide(part, "credentials in the URL", "credential")
        return ""

    def owner(match: re.Match[str]) -> str:
        level: Level = "credential" if match[1] == "/bot" else "private"
        return match[1] + hide(match[2], "account ids", level)

    def parameter(match: re.Match[str]) -> str:
        level = parameter_level(match[1], match[2]) if match[2] else None
        return f"{match[1]}={hide(match[2], f'query {match[1]}', level)}" if level else match[0]

    data = _USERINFO.sub(login, url, count=1).encode(errors="surrogatepass")
    for span in reversed(merged(in_text.cloud_names(data))):
        if (name := data[span.start : span.end].decode()) != markers.WORD.lower():
            data = data[: span.start] + hide(name, span.kind, span.level).encode() + data[span.end :]
    url = _OWNER.sub(owner, data.decode(errors="surrogatepass"))
    return masker.in_url(_PARAMETER.sub(parameter, url))
