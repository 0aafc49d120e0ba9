"""Write variants as a fault corpus that needs no streamcorpus to use."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from hashlib import sha256
from pathlib import Path

from streamcorpus.cassette import file
from streamcorpus.core import jsontext
from streamcorpus.core.errors import StreamcorpusError
from streamcorpus.core.model import QUIET_ENDINGS, Cassette, Json
from streamcorpus.dialects.registry import Dialects
from streamcorpus.interop import export
from streamcorpus.mutate.variant import Variant

_WRITERS: dict[str, Callable[[Cassette, Dialects], bytes]] = {
    "cassette": lambda cassette, _: file.pack(cassette, level=3),
    "plain": lambda cassette, _: file.pack(cassette, plain=True),
    "raw": lambda cassette, _: cassette.body,
    "vcrpy": lambda cassette, dialects: export.to_vcrpy([cassette], dialects),
}


def entry(variant: Variant) -> Json:
    """A line of the manifest, as far as it is known without building the variant."""
    expected = variant.expectation
    return {
        "id": variant.id,
        "source": variant.stream.origin,
        "dialect": variant.dialect,
        "mutator": variant.mutator,
        "ending": variant.ending,
        "expect": expected.expect,
        "reason": expected.reason,
        "needs": expected.needs,
        "capped": expected.capped,
        "salvageable": expected.salvageable,
        "may_stop_at": expected.may_stop_at,
        "profile": variant.stream.profile,
        "chars": len(expected.text),
        "sha256": sha256(expected.text.encode(errors="surrogatepass")).hexdigest(),
        "tool_calls": expected.tool_calls,
    }


def _write_one(variant: Variant, folder: Path, form: str, force: bool) -> Json:
    """Returns its whole line of the manifest."""
    cassette, dialects = variant.cassette(), variant.stream.configuration.dialects
    suffix = {"cassette": file.SUFFIX, "plain": ".jsonl", "vcrpy": ".yaml"}.get(form) or export.raw_suffix(
        cassette, dialects
    )
    site = variant.id.removeprefix(f"{variant.stream.origin}:{variant.mutator}:").replace(":", ".")
    path = export.output_path(folder, f"{variant.stream.origin}/{variant.mutator}/{site}", suffix)
    file.write(path, _WRITERS[form](cassette, dialects), force)
    response = cassette.response
    sent = {
        "status": response.status,
        "headers": response.headers,
        "chunks": list(map(len, response.chunks)),
        "owed": response.owed,
        "pulse": response.pulse,
    }
    return {**entry(variant), "file": path.relative_to(folder).as_posix(), **sent}


def write(variants: Iterable[Variant], folder: Path, form: str, force: bool) -> tuple[int, Counter[str]]:
    """Returns how many were written, and how many of each ending the format cannot represent."""
    manifest, readme = folder / "manifest.jsonl", folder / "README.md"
    if manifest.exists() and not readme.exists() and not force:
        raise StreamcorpusError(f"{manifest}: already exists; choose another folder or pass --force")
    file.write(readme, Path(__file__).with_name("readme.md").read_bytes(), force)
    written, refused = 0, Counter[str]()
    scratch = folder / f".manifest.{os.getpid()}.tmp"
    try:
        with open(scratch, "wb") as lines:
            for variant in variants:
                if form == "vcrpy" and variant.ending not in QUIET_ENDINGS:
                    refused[variant.ending] += 1
                    continue
                lines.write(jsontext.line(_write_one(variant, folder, form, force)))
                written += 1
        if written:
            os.replace(scratch, manifest)
    finally:
        scratch.unlink(missing_ok=True)
    return written, refused
