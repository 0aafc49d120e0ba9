"""The cassette file, and the redaction that every write passes through."""
