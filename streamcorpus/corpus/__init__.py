"""The streams that variants come from, and variants written out as files."""
