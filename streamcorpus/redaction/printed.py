"""What a validator prints, raises or returns, on its way into a report."""

import os
from collections.abc import Callable
from functools import lru_cache

from streamcorpus.config.configuration import Configuration
from streamcorpus.redaction.markers import DUMMY_KEY
from streamcorpus.redaction.masker import Masker
from streamcorpus.redaction.names import meaning
from streamcorpus.redaction.values import is_placeholder, looks_generated

_LONGEST = 1 << 14  # far more than a report shows, so that no secret is cut before it has been seen whole


def scrubber(configuration: Configuration) -> Callable[[str], str]:
    """A function that masks such text. It also knows the secrets that are in the environment now."""
    masker = Masker(configuration.settings.redact)
    for name, text in os.environ.items():
        means, value = meaning(os.fsencode(name)), os.fsencode(text)
        if (
            (means == "secret" or (means and looks_generated(value)))
            and text != DUMMY_KEY
            and not is_placeholder(value)
        ):
            masker.learn(text)

    @lru_cache(maxsize=1024)
    def masked(text: str) -> str:
        return masker.text(text, eager=True)

    return lambda text: masked(text[:_LONGEST])
