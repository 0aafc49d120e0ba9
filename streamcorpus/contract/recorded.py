"""The contract on a cassette, which also knows the status, the host and how the message ended."""

from typing import Unpack

from msgspec.structs import replace

from streamcorpus.contract.checker import Checker, Rules
from streamcorpus.contract.conditions import heed_headers
from streamcorpus.contract.verdict import Verdict
from streamcorpus.core.model import QUIET_ENDINGS, UNFINISHED_RECORDINGS, Cassette
from streamcorpus.dialects.registry import Dialects
from streamcorpus.framing.coding import inflate


def check_cassette(
    cassette: Cassette, dialects: Dialects, expect_json: bool = False, **rules: Unpack[Rules]
) -> Verdict:
    meta, body, ending = cassette.meta, cassette.body, cassette.ending
    rules["profile"] = rules.get("profile") or meta.profile
    if meta.label:  # a variant is judged as its source would be, whatever its own bytes look like
        rules["dialect"] = rules.get("dialect") or meta.dialect
        expect_json = expect_json or meta.label.expect_json
    else:
        rules["url"] = cassette.request.url
    rules["status"] = cassette.status
    checker = Checker(expect_json, _dialects=dialects, **rules)
    checker.feed(inflate(body)[0] if "content-encoding" in cassette.response.headers else body)
    verdict = checker.finish(None if ending in QUIET_ENDINGS else ConnectionError(f"ending {ending}"))
    if ending in UNFINISHED_RECORDINGS:
        detail = f"{UNFINISHED_RECORDINGS[ending]}; this says nothing about the provider, so record it again"
        return replace(verdict, ok=False, why="no_sentinel", action="fail", detail=detail)
    return heed_headers(verdict, cassette.response.headers)
