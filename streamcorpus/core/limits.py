"""Sizes past which input is refused. Each is far above real use; docs/reference.md lists them."""

MIB = 1 << 20

FILE_BYTES = 128 * MIB  # a file or a body, after decompression
BODY_BYTES = 64 * MIB  # where the recorder caps an endless stream, so that the cassette still loads
FRAME_BYTES = 32 * MIB  # one line or event
REQUEST_BYTES = 32 * MIB
PIECES = 1_000_000  # chunks in a cassette, or frames in a stream that is mutated or redacted
CHOICES = 1024
NESTING = 200
DOCUMENT_NODES = 2_000_000  # values in a YAML or JSON file, with YAML aliases expanded
