"""HTTP itself: a server that can end a message in any way, and the one hook into httpx."""
