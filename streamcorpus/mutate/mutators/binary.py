"""Faults that only AWS's binary event-stream has."""

from collections.abc import Iterator

from streamcorpus.core import jsontext
from streamcorpus.dialects.base import FAULT
from streamcorpus.mutate.conditions import is_binary
from streamcorpus.mutate.mutators.corruption import UNREADABLE, overwritten
from streamcorpus.mutate.mutators.cuts import DEMAND_FINISH, ZONES, cut_inside, positions
from streamcorpus.mutate.source import Source
from streamcorpus.mutate.variant import Damage, mutator


@mutator(
    "bad-crc",
    only_if=is_binary,
    expects=UNREADABLE,
    fix="Verify both checksums of each frame, and fail on a wrong one.",
)
def bad_crc(source: Source) -> Iterator[Damage]:
    """Flips one bit of a frame, so that one of its two checksums no longer holds."""
    for site, frame in source.sites():
        size = len(frame.raw)
        # Byte 1 is in the length, so the frame seems to take in all that follows.
        named = {1: "byte-1", 9: "prelude-checksum", size - 8: "payload", size - 1: "checksum"}
        for at in range(size) if source.exhaustive else named:
            name, flipped = f"{site}:{named.get(at, f'byte-{at}')}", bytes([frame.raw[at] ^ 1])
            yield overwritten(source, frame, (at, at + 1), flipped, name, source.expect.unreadable(frame))


@mutator(
    "partial-frame",
    only_if=is_binary,
    expects=ZONES,
    fix="botocore drops a partial last frame in silence. " + DEMAND_FINISH,
)
def partial_frame(source: Source) -> Iterator[Damage]:
    """Ends the body in a frame's prelude, headers, payload or checksum."""
    for site, frame in source.sites("delta", "finish", few=True):
        for at, position in sorted(positions(source, frame).items()):
            yield cut_inside(source, frame, at, f"{site}:{position}")


@mutator(
    "exception-frame",
    only_if=is_binary,
    expects="`reject` before the finish reason, `either` after it",
    fix="Check each frame's `:message-type`, and raise on an exception.",
)
def exception_frame(source: Source) -> Iterator[Damage]:
    """Sends an exception frame in the middle of the stream."""
    for site, kept in source.boundaries(few=True):
        for kind in ("throttlingException", "modelStreamErrorException", "serviceUnavailableException"):
            build = source.cut(kept, source.encode((kind, jsontext.dumps({"message": FAULT}))))
            yield Damage(f"{site}:{kind}", source.expect.failure(kept), build, source.offset(kept))
