"""Made-up arguments satisfy the schema that they were made from, and every dialect can carry them."""

import datetime
import enum
import json
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus.config.configuration import DEFAULT
from streamcorpus.contract.recorded import check_cassette
from streamcorpus.corpus import made_up
from streamcorpus.corpus.examples import example

Colour = enum.Enum("Colour", {"red": "red", "green": "green"})
LEAVES = [str, int, float, bool, datetime.date, datetime.datetime, uuid.UUID, Colour, Literal["a", "b"]]
LEAVES += [Annotated[int, pydantic.Field(gt=low, le=low + 3)] for low in (-9, 0, 1000)]
LEAVES += [Annotated[str, pydantic.Field(pattern=pattern)] for pattern in (r"^[A-Z]{3}-\d+$", r"^(/\w+)+$")]
LEAVES += [Annotated[str, pydantic.Field(max_length=3)], Annotated[str, pydantic.Field(min_length=99)]]


def model_of(kinds):
    return pydantic.create_model("Arguments", **{f"field{number}": (kind, ...) for number, kind in enumerate(kinds)})


def nested(kinds):
    wrap = st.sampled_from([lambda kind: list[kind], lambda kind: kind | None, lambda kind: dict[str, kind]])
    return st.builds(lambda around, kind: around(kind), wrap, kinds) | st.lists(kinds, max_size=3).map(model_of)


@given(st.lists(st.recursive(st.sampled_from(LEAVES), nested, max_leaves=4), max_size=4).map(model_of))
def test_an_example_is_valid(model):
    model.model_validate_json(json.dumps(example(model.model_json_schema())), strict=True)


@pytest.mark.parametrize(
    "name", ["openai-chat", "openai-responses", "anthropic", "gemini-sse", "ollama", "cohere-v2", "bedrock-converse"]
)
def test_a_made_up_call_is_read_back(name):
    schema = model_of([str, int]).model_json_schema()
    verdict = check_cassette(made_up.call(DEFAULT.dialects.named(name), "purge", schema).cassette, DEFAULT.dialects)
    ((tool, arguments),) = ((call.name, json.loads(call.arguments)) for call in verdict.tool_calls)
    assert (verdict.ok, tool, arguments) == (True, "purge", example(schema))
