"""Recorded text, made safe to show: no escape, control character or lone surrogate survives as itself."""

_SHORT = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _SHORT.get(c) or ascii(c)[1:-1] for c in text)


def printable_bytes(data: bytes) -> str:
    text = data.decode(errors="backslashreplace").replace("\n", r"\n")
    return printable(text)


def shortened(text: str, most: int) -> str:
    return printable(text[:most]) + ("…" if len(text) > most else "")
