"""Secrets in plain text: known key shapes, assignments, URLs, private keys and cloud names.

A request may hold anything that a program has read, so there the search is `eager`, and a weak
password counts. A model knows only the secrets that it was sent, which are masked as echoes; so in
a response, only what looks generated counts, and a tutorial's `PASSWORD=hunter2` stays.
"""

import re
from collections.abc import Iterator

from streamcorpus.redaction.names import meaning, names_signature
from streamcorpus.redaction.spans import Span
from streamcorpus.redaction.values import is_placeholder, looks_generated

_KEY_PREFIXES = (
    "sk- sk_live_ sk_test_ rk_live_ csk- gsk_ xai- pplx- nvapi- tgp_v1_ github_pat_ glpat- xoxb- xoxp- xoxa-"
)
_KEY_PREFIXES += " lsv2_ tvly- pcsk_ whsec_"
# These also begin file names, and a real one goes on with letters and digits alone.
_PLAIN_PREFIXES = "hf_ r8_ fw_ ek_ ghp_ gho_ ghs_ ghu_ ghr_"
_ACCOUNT_PREFIXES = "org- proj_ wrkspc_"
_PREFIXES = f"{_KEY_PREFIXES} {_PLAIN_PREFIXES} {_ACCOUNT_PREFIXES}".split()


def _any_of(prefixes: str) -> str:
    return "(?:" + "|".join(map(re.escape, prefixes.split())) + ")"


# A shape also matches its own mask, so that a key whose start is hidden in one delta is followed into the next.
_SHAPE = re.compile(
    "|".join(
        [
            _any_of(_KEY_PREFIXES) + r"(?P<key>\*{8,}+[\w-]*+|[\w-]{20,256}+(?![\w-]))",
            _any_of(_PLAIN_PREFIXES) + r"(?P<plain>\*{8,}+[^\W_]*+|[^\W_]{20,256}+(?![\w-]))",
            _any_of(_ACCOUNT_PREFIXES) + r"(?P<account>[^\W_]{20,64}+(?![\w-]))",
            r"AIza(?P<google>[\w*-]{30,40}+(?![\w+=-]))",
            r"A[KS]IA(?P<aws>[A-Z0-9]{16})(?![\w+=-])",
            r"(?:ya29\.|ABSK|bedrock-api-key-)(?P<token>[\w+/=.~*-]{24,4096}+(?![\w+/=~-]))",
            r"eyJ(?P<jwt>[\w-]{8,2000}+\.eyJ[\w-]{8,}+\.[\w-]{8,}+)",
            r"(?:[Bb]earer|Basic) (?P<bearer>[\w+/=.~*-]{16,}+)",
            r"hooks\.slack\.com/services/(?P<hook>\w+/\w+/\w+)",
        ]
    ).encode()
)
_OTHER_STARTS = "AIza AKIA ASIA ya29. ABSK bedrock-api-key- eyJ Bearer bearer Basic hooks."
_SHAPE_START = re.compile(_any_of(" ".join([*_PREFIXES, _OTHER_STARTS])).encode())
_BLOB_BEFORE = re.compile(rb"[A-Za-z0-9+/_-]{48}\Z")
_BLOB_AFTER = re.compile(rb"[A-Za-z0-9+/_-]{48}")
_EXTENSION = re.compile(rb"\.[a-z][a-z0-9]{1,10}\b")

_NAME_ENDS = "keys?|tokens?|secrets?|passw(?:or)?d|passphrase|pwd|pass|auth|authorization|credentials?|cookie|sig"
_NAME_ENDS += "|signature|string|key_?id|jwt|assertion"
_ASSIGNMENT = re.compile(
    rf"""(?:{_NAME_ENDS})(?P<sign>\\*["']?\]?[ \t]{{0,3}}(?:=>|:=|=(?!=)|:|%3d)[ \t]{{0,3}}| )""".encode()
)
_NAME = re.compile(rb"[\w.-]{1,64}\Z")
_SCHEME = rb"(?:(?:Bearer|bearer|Basic|Token|token|Api-?Key) )?"
_QUOTED = re.compile(rb"""(\\*["'])%s((?:(?!\1)[^\r\n]){1,4096}+)\1""" % _SCHEME)
_TO_SPACE = re.compile(_SCHEME + rb"""([^\s"'`]++)""")
_TO_SEPARATOR = re.compile(_SCHEME + rb"""((?:[^\s"'`;&,<>)}\\%]|%(?!26))++)""")
_TO_LINE_END = re.compile(rb"""([^\r\n"'`\\]++)""")
_STARTS_LINE = re.compile(rb"(?:^|[\r\n])[ \t>+-]{0,16}(?:export |set |ENV )?\Z")
_CODE = re.compile(rb"[A-Za-z_][\w.]*[(\[]|[a-z_]+(?:\.[A-Za-z_]\w*)+$|os\.environ/|[~./]+[\w.-]+/|https?://")

_USERINFO = re.compile(rb"""://(?:[^\s/:@"']{0,200}:(?P<password>[^\s/"']{1,512})|(?P<user>[^\s/:@"']{16,512}))@""")
_CURL_LOGIN = re.compile(rb"""-(?:u|-user) ["']?[\w.@-]{1,100}:(?P<password>[^\s"']+)""")
_GO_DSN = re.compile(rb""":(?P<password>[^\s:"']{1,200})@tcp\(""")
_PRIVATE_KEY = re.compile(
    rb"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr]|[\w-]+: [^\r\n\\]*+)*+"
    rb"([\w+/=*]{16,}+(?:(?:\s|\\+[nr])++(?:[\w+/=*]{16,}+|[\w+/=*]++(?=(?:\s|\\+[nr])*+(?:-----|=\w|\Z))))*+)"
)
_FORM_PART = re.compile(rb'; name="([\w.-]{1,64})"\r\n\r\n([^\r\n]{1,4096})\r\n--')
_SLASH = r"(?:/|%2F)"
_COLON = r"(?::|%3A)"
CLOUD_NAMES = [
    re.compile(pattern.encode())
    for pattern in (
        rf"projects{_SLASH}([\w.:-]{{1,64}}){_SLASH}(?:locations|regions|zones|global)\b",
        rf"projects{_SLASH}(\d{{10,}})",
        rf"arn{_COLON}aws[\w-]{{0,9}}(?:{_COLON}[\w-]{{0,40}}){{2}}{_COLON}(\d{{12}})",
        r"/subscriptions/([0-9a-f-]{36})",
        r"/resource[Gg]roups/([\w.-]{1,90})",
        r"/api/projects/([\w-]{1,64})/openai/",
        r"(?:/accounts|gateway\.ai\.cloudflare\.com/v1)/([0-9a-f]{32})",
    )
]
CLOUD_HOSTS = re.compile(
    rb"\.(?:(?:openai|cognitiveservices|services\.ai|models\.ai|inference\.ai|inference\.ml)\.azure\.(?:com|us|cn)"
    rb"|snowflakecomputing\.com|cloud\.databricks\.com)"
)
_LABELS = re.compile(rb"[\w.-]{1,128}\Z")

# Lower-case text that holds none of these holds no secret that these rules, or those for JSON, could find.
_ANCHORS = [
    re.compile(pattern.encode())
    for pattern in (
        r"key(?![a-z0-9+/]{7})",
        r"token(?!s[\"_]|[_i])",
        r"secret",
        r"pass(?:w|p|[\W_])",
        r"pwd\W",
        r"auth(?:oriz|ent|\W|_)",
        r"credential",
        r"cookie",
        r"sig(?:nature)?[=\\%]",
        r"headers?\\*\"",
        r"\"env",
        r"connection.?string",
        r"@",
        r"b(?:earer|asic) ",
        r"projects[/\\%]",
        r"\.(?:azure|snowflakecomputing|databricks|slack)\.",
        r"/(?:subscriptions|resourcegroups|accounts|v1/[0-9a-f]{32})",
        r"a(?:rn[:%]|iza|[ks]ia|bsk|ssertion)",
        r"j(?:wt\W|(?<=eyj)[\w-]{8,2000}+\.)",
        r"ya29\.",
        r"-(?:u|-user) ",
        *(
            re.escape(last) + r"(?=[\w*-]{8})(?:" + "|".join(f"(?<={p})" for p in _PREFIXES if p[-1] == last) + ")"
            for last in "-_"
        ),
    )
]


def anchors(data: bytes) -> list[int]:
    """Where a closer look may find something. Each pattern starts with a literal, which `re` scans for fast."""
    lowered, found = data.lower(), list[int]()
    for anchor in _ANCHORS:
        if anchor.search(lowered):
            found += (match.start() for match in anchor.finditer(lowered))
    return sorted(found)


def find(text: bytes, near: list[int], eager: bool) -> Iterator[Span]:
    """`near` are the text's anchors. The patterns that would be slow to scan for are tried only there."""
    yield from _shapes(text, near)
    yield from _assignments(text, near, eager)
    yield from _logins(text, eager)
    yield from (Span(*key.span(1), "private keys") for key in _PRIVATE_KEY.finditer(text))
    for part in _FORM_PART.finditer(text):
        if meaning(part[1]) == "secret" or (meaning(part[1]) == "token" and looks_generated(part[2])):
            yield Span(*part.span(2), "credential fields")
    is_name = eager or b" " not in text
    for span in cloud_names(text):
        name = text[span.start : span.end]
        if (is_name and not is_placeholder(name)) or name.isdigit():
            yield span


def cloud_names(text: bytes) -> Iterator[Span]:
    for pattern in CLOUD_NAMES:
        yield from (Span(*match.span(1), "account ids", "account") for match in pattern.finditer(text))
    for host in CLOUD_HOSTS.finditer(text):
        if name := _LABELS.search(text, max(host.start() - 128, 0), host.start()):
            yield Span(*name.span(), "account ids", "account")


def _shapes(text: bytes, near: list[int]) -> Iterator[Span]:
    starts = {found.start() for at in near for found in _SHAPE_START.finditer(text, max(at - 16, 0), at + 20)}
    for match in filter(None, (_SHAPE.match(text, start) for start in starts)):
        form = match.lastgroup or ""
        start, end = match.span(form)
        end = start + len(match[form].rstrip(b"."))
        if form != "bearer" and _is_part_of_something_else(text, match.start(), end, form):
            continue
        if form in ("aws", "jwt", "hook") or not match[form].strip(b"*") or looks_generated(match[form]):
            yield Span(start, end, "key shapes", "account" if form == "account" else "credential")


def _is_part_of_something_else(text: bytes, start: int, end: int, form: str) -> bool:
    """A word such as `task-…`, a file's name, or base64, in which any four characters turn up sooner or later."""
    before = text[max(start - 48, 0) : start]
    if before[-1:].isalnum() and not re.search(rb"(?:\\[nrt]|%[0-9A-F]{2})\Z", before):
        return True
    if form in ("plain", "account") and _EXTENSION.match(text, end):
        return True
    if form in ("jwt", "hook"):
        return False
    if form == "token" and before[-1:] in (b"+", b"/"):
        return True
    around = _BLOB_BEFORE.search(before) or _BLOB_AFTER.match(text, end)
    return bool(around and looks_generated(around[0]))


def _assignments(text: bytes, near: list[int], eager: bool) -> Iterator[Span]:
    """`NAME=value`, `name: value`, `--name value`, a URL's parameter, or a part of a connection string."""
    lowered, at = text.lower(), 0
    for anchor in near:
        if anchor < at or not (match := _ASSIGNMENT.search(lowered, anchor, anchor + 48)):
            continue
        at = match.end()
        name = _NAME.search(text, max(match.start() - 48, 0), match.start("sign"))
        if not name or (match["sign"] == b" " and not name[0].startswith(b"--")):
            continue
        lead = text[max(name.start() - 24, 0) : name.start()]
        in_list = lead[-1:] in (b"?", b"&", b";")  # of a URL's parameters, or of a connection string's parts
        is_variable = match["sign"] == b"=" and name[0].isupper()
        means = meaning(name[0])
        if in_list and names_signature(name[0].decode()):
            means = "secret"
        elif (in_list and name[0].lower() == b"pwd") or (is_variable and name[0].endswith((b"_PASS", b"_TOKEN"))):
            means = "secret" if means else None
        if means in (None, "map"):
            continue
        alone = bool(_STARTS_LINE.search(lead))
        if quoted := _QUOTED.match(text, at):
            start, end = quoted.span(2)
        elif name[0].lower().endswith(b"cookie") and (cookies := _TO_LINE_END.match(text, at)):
            start, end = cookies.span()
        elif bare := (_TO_SPACE if is_variable and alone else _TO_SEPARATOR).match(text, at):
            start, end = bare.span(1)
        else:
            continue
        value = text[start:end]
        if is_placeholder(value) or (not quoted and _CODE.match(value)):
            continue
        if means == "key" and not (is_variable or in_list):
            if eager and looks_generated(value):
                yield Span(start, end, "credential fields", "private")
            continue
        ends_line = text[end : end + 1] in b"\r\n"
        is_literal = is_variable or in_list or (match["sign"] == b" " and not value.isalpha())
        is_literal = is_literal or (quoted and b" " not in value)
        is_literal = is_literal or (start > at + 4 and not quoted)  # it follows a scheme, such as `Bearer`
        is_literal = is_literal or (ends_line and not re.fullmatch(rb"[A-Za-z_]+[.!?:]?", value))
        if looks_generated(value) or (eager and means == "secret" and is_literal):
            yield Span(start, end, "credential fields")
            at = end


def _logins(text: bytes, eager: bool) -> Iterator[Span]:
    for pattern in (_USERINFO, _CURL_LOGIN, *[_GO_DSN] * (b"@tcp(" in text)):
        for match in pattern.finditer(text):
            part = match.lastgroup or ""
            if looks_generated(match[part]) or (eager and part != "user" and not is_placeholder(match[part])):
                yield Span(*match.span(part), "credentials in a URL")
