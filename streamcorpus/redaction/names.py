"""What the name of a field, header, parameter or variable says about its value, in any spelling."""

import re
from functools import lru_cache
from typing import Literal

# secret  a credential, whatever it looks like.
# token   a credential if it looks generated.
# key     may as well be an id, so it is hidden only in a request, and must still match.
# map     an object of headers or variables.
Meaning = Literal["secret", "token", "key", "map"]

_QUALIFIED_KEYS = (
    "api|access|account|admin|app|auth|client|consumer|encryption|environment|functions?|license|master|private"
    "|secret|service|signing|subscription"
)
_SECRET = re.compile(
    rf"(?:(?:{_QUALIFIED_KEYS})keys?(?:string|value|id(?<=accesskeyid))?"
    r"|(?:access|api|auth|authorization|bearer|bot|id|oauth|refresh|security|session)tokens?"
    r"|(?<=.)secrets?|secret(?:value|string)|passwords?|passwd|passphrase|(?<=.)(?<!old)pwd|connectionstrings?"
    r"|authorization(?:header)?|clientassertion)$"
)
# Cursors and markers of position, which a provider hands out and wants back.
_NOT_SECRET = re.compile(
    r"(?:cancel\w*|context|continuation|continue|credit|cursor|next|page|paging|pagination|progress|resume|start|sync)"
    r"token$|(?:cache|idempotency|public|routing)key$"
)
_TOKEN = re.compile(r"(?:token|secrets?|credentials?|cookies?|auth|authentication|jwt|pass|^pwd|^assertion)$")
_MAP = re.compile(r"(?:headers?|^env|^envvars|^environment|^environmentvariables)$")


@lru_cache(maxsize=4096)
def meaning(name: bytes) -> Meaning | None:
    plain = re.sub(r"[^a-z]", "", name[-64:].decode("latin-1").lower())
    if _NOT_SECRET.search(plain):
        return None
    if _SECRET.search(plain):
        return "secret"
    if _TOKEN.search(plain):
        return "token"
    if plain.endswith("key"):
        return "key"
    return "map" if _MAP.search(plain) else None


_OF_ACCOUNT = re.compile(r"organi[sz]ation|project|account|tenant|workspace", re.IGNORECASE)
_OF_SESSION = re.compile(r"session|upload.?id|^code$", re.IGNORECASE)
_OF_SIGNATURE = re.compile(r"signature$|^sig$|credential|^(?:google|aws)?access(?:key)?id$", re.IGNORECASE)


def names_account(name: str) -> bool:
    return bool(_OF_ACCOUNT.search(name))


def names_session(name: str) -> bool:
    """Its value grants access, and also says which session or upload a request is for."""
    return bool(_OF_SESSION.search(name))


def names_signature(name: str) -> bool:
    """Only in a URL or a header. In a body, a signature seals a model's thinking, and must stay."""
    return bool(_OF_SIGNATURE.search(name))
