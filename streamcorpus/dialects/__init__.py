"""All that is known of each API, in a file of its own: how to read it, write it and ask it."""
