"""YAML as plain data. No tag builds an object, and a file past the limits is refused before it is built."""

from base64 import b64decode
from typing import Any

import yaml

from streamcorpus.core import limits
from streamcorpus.core.errors import StreamcorpusError


class _Loader(yaml.CSafeLoader):
    pass


def _untagged(loader: _Loader, tag: str, node: yaml.Node) -> Any:
    """Python's object tags wrap a plain value: a header name is a list of its one argument."""
    if isinstance(node, yaml.MappingNode):
        return loader.construct_mapping(node, deep=True)
    if isinstance(node, yaml.SequenceNode):
        items = loader.construct_sequence(node, deep=True)
        return items[0] if len(items) == 1 and "python/object" in tag else items
    return node.value


_Loader.add_multi_constructor("", _untagged)
_Loader.add_constructor("!binary", lambda _, node: b64decode(node.value))  # as Ruby writes it
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def load_all(data: bytes) -> list[Any]:
    """The documents of a file, but for empty ones."""
    try:
        _measure(data)
        return [document for document in yaml.load_all(data, _Loader) if document is not None]
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise StreamcorpusError(f"not valid YAML: {' '.join(str(error).split())[:200]}") from None


def _measure(data: bytes) -> None:
    """libyaml recurses in C, and aliases can multiply a small file, so count both from its events."""
    nodes = size = 0
    opened: list[tuple[str | None, int, int]] = []
    anchors: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1, len(event.value)
            nodes, size = nodes + 1, size + len(event.value)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            opened.append((event.anchor, nodes, size))
            nodes += 1
            if len(opened) > limits.NESTING:
                raise StreamcorpusError(f"nested deeper than the limit of {limits.NESTING} levels")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, size_before = opened.pop()
            anchors[anchor] = nodes - nodes_before, size - size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise StreamcorpusError(f"the YAML alias *{event.anchor} refers to itself or to nothing")
            nodes, size = nodes + anchors[event.anchor][0], size + anchors[event.anchor][1]
        if nodes > limits.DOCUMENT_NODES or size > limits.FILE_BYTES:
            raise StreamcorpusError(
                f"with its YAML aliases expanded, it is past the limit of {limits.DOCUMENT_NODES:,} values"
                f" or {limits.FILE_BYTES // limits.MIB} MiB"
            )
