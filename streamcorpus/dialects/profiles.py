"""Providers that leave out a signal on healthy streams.

A profile is always declared, here or in the configuration. It is never inferred from a stream,
because a missing signal is the very fault under test.
"""

import re
from fnmatch import fnmatchcase

from streamcorpus.core.model import Profile
from streamcorpus.dialects.tables import ProfileSettings

BUILT_IN = (
    ProfileSettings(profile="no-sentinel", host="api.perplexity.ai"),
    ProfileSettings(profile="no-sentinel", host="api.writer.com"),
    ProfileSettings(profile="no-sentinel", host="api.cerebras.ai"),
    ProfileSettings(profile="no-sentinel", host="router.huggingface.co", path="/cerebras/*"),
    ProfileSettings(profile="no-finish-reason", host="*.snowflakecomputing.com"),
    ProfileSettings(profile="no-finish-reason", host="api.openai.com", model="gpt-*audio*"),
)
_BUILT_IN_DIALECT = "openai-chat"  # these hosts also serve other APIs, which do send both signals
_URL = re.compile(r"(?:\w+://(?:[^/@]*@)?([^/:?]*)[^/?]*)?([^?]*)")


def profile_for(declared: tuple[ProfileSettings, ...], url: str, model: object, dialect: str | None) -> Profile | None:
    parts = _URL.match(url)
    host, path = ((parts[1] or "").lower(), parts[2]) if parts else ("", "")
    for rule in (*declared, *(BUILT_IN if dialect == _BUILT_IN_DIALECT else ())):
        wanted = ((host, rule.host.lower()), (path, rule.path), (str(model or ""), rule.model))
        if all(fnmatchcase(value, pattern) for value, pattern in wanted):
            return rule.profile
    return None
