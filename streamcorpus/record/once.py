"""Record once, replay afterwards."""

import os
from pathlib import Path

from streamcorpus.core.errors import StreamcorpusError


def must_record(folder: Path) -> bool:
    """True if the folder has no cassettes yet. In CI that is an error, so that CI never calls a provider."""
    if any(folder.glob("*.jsonl.zst")) or any(folder.glob("*.jsonl")):
        return False
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        raise StreamcorpusError(f"{folder}: has no cassettes, and CI is set; record them locally and commit them")
    return True
