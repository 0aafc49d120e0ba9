"""Loading real exchanges: ours one to a file, the peers' one file to a test, as each keeps them."""

from itertools import groupby
from pathlib import Path

import cassetter
from vcr.persisters.filesystem import FilesystemPersister
from vcr.serializers import yamlserializer

import streamcorpus
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.interop import export
from streamcorpus.interop.files import Search
from streamcorpus.redaction.redactor import redact
from tests.benchmark.timing import best
from tests.streams import SHARED, save


def _load_cassetter(path):
    cassetter.Cassette(path, record_mode=cassetter.RecordMode.NONE).load()


def _load_vcrpy(path):
    FilesystemPersister.load_cassette(path, yamlserializer)


def _peers_read(path):
    try:
        _load_vcrpy(path)
        _load_cassetter(path)
    except Exception:
        return False
    return True


def run(folder, options):
    if not SHARED.is_dir():
        yield "Loading", "not measured: there is no corpus", "", ""
        return
    as_found, exported = {}, {}
    for path, exchanges in groupby(Search([str(SHARED / "corpus")], DEFAULT).all(), lambda each: each.path):
        cassettes = [redact(each.cassette, DEFAULT) for each in exchanges]
        copy = folder / f"{len(exported)}.yaml"
        copy.write_bytes(export.to_vcrpy(cassettes, DEFAULT.dialects))
        exported[copy] = [save(folder / f"{copy.stem}-{n}.jsonl.zst", each) for n, each in enumerate(cassettes)]
        if _peers_read(path):
            as_found[Path(path)] = exported[copy]
    yield from _compared("the corpus's own vcrpy files", as_found)
    yield from _compared("the whole corpus, redacted for all", exported)


def _compared(what, files):
    ours = [path for paths in files.values() for path in paths]

    def loading(load, paths):
        return lambda: sum(load(path) is None for path in paths)

    works = loading(streamcorpus.load, ours), loading(_load_cassetter, files), loading(_load_vcrpy, files)
    mine, *peers = best(*works, rounds=15)
    work = f"Loading {len(ours)} exchanges: {what}"
    for peer, seconds in zip(("cassetter", "vcrpy"), peers, strict=True):
        yield work, f"{mine * 1e3:.0f} ms", f"{peer} {seconds * 1e3:.0f} ms", f"{seconds / mine:.1f}×"
    small, large = (sum(path.stat().st_size for path in paths) / 1e6 for paths in (ours, files))
    yield "Their size", f"{small:.2f} MB", f"YAML {large:.1f} MB", f"{small / large:.2f} of it"
