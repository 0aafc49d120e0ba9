"""What the tables of the configuration have in common."""

from msgspec import Struct

Strings = str | tuple[str, ...]  # one may be written without the list


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the configuration. A key that is not listed is an error."""


def listed(given: Strings) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else given
