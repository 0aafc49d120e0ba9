"""Other tools' recordings, in and out."""
