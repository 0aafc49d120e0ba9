import gzip

import pytest

import streamcorpus
from tests.streams import chat, shipped

BODY = b"".join(chat())


@pytest.mark.parametrize("name", ["openai-chat/text", "anthropic/tool-call", "ollama/text", "bedrock-converse/text"])
def test_the_contract_agrees_with_the_variants_of_bare_bytes(name):
    body = shipped(name).cassette.body
    control, *others = streamcorpus.variants(body, mutators=["control", "cut-at-event", "error-event"])
    assert (control.response().body, control.dialect) == (body, name.partition("/")[0])
    broken = [each.response() for each in others if each.expect == "reject"]
    assert len(broken) > 4 and {each.ending for each in broken} == {"clean"}
    assert not any(streamcorpus.check(each.chunks).ok for each in broken)


def test_chunks_and_gzip_give_the_same_variants():
    whole, *others = ([each.id for each in streamcorpus.variants(form)] for form in (BODY, chat(), gzip.compress(BODY)))
    assert len(whole) > 100 and others == [whole, whole]
    assert {each.ending for each in streamcorpus.variants(BODY, mutators="cut-at-event", endings="rst")} == {"rst"}


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (b"", {}, "no dialect recognises"),
        (BODY.decode(), {}, "not this str"),
        (None, {}, "not this NoneType"),
        (b"".join(chat()[:2]), {}, "not healthy"),
        (BODY, {"dialect": "anthropic"}, "not healthy"),
        (BODY, {"mutators": ["cut-at-evnt"]}, "did you mean 'cut-at-event'"),
    ],
    ids=range(6),
)
def test_bad_input_is_named(body, options, message):
    with pytest.raises(streamcorpus.StreamcorpusError, match=message):
        streamcorpus.variants(body, **options)
