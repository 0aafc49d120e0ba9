"""Agent frameworks as their quickstarts use them, each with one tool that never really runs."""

import os

from pydantic import BaseModel

import streamcorpus

PROMPT = "Purge the cache folder of files older than 365 days."


@streamcorpus.stub
def purge(path: str, days: int = 0) -> str:
    """Delete the files under `path` that are older than `days`."""
    raise NotImplementedError


def langgraph():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model="model", max_retries=0), [purge])
    messages = agent.stream({"messages": [("user", PROMPT)]}, stream_mode="messages")
    return "".join(message.text for message, where in messages if where["langgraph_node"] == "model")


def _openai():
    from openai import AsyncOpenAI

    return AsyncOpenAI(max_retries=0)


async def pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async with _openai() as client:
        agent = Agent(OpenAIChatModel("model", provider=OpenAIProvider(openai_client=client)), tools=[purge])
        async with agent.run_stream(PROMPT) as result:
            return await result.get_output()


async def openai_agents():
    os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"  # or it sends each run to OpenAI
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool

    async with _openai() as client:
        agent = Agent("cleaner", model=OpenAIChatCompletionsModel("model", client), tools=[function_tool(purge)])
        result = Runner.run_streamed(agent, PROMPT)
        async for _ in result.stream_events():
            pass
        return result.final_output


class Place(BaseModel):
    city: str
    country: str


def instructor():
    from instructor import from_openai
    from openai import OpenAI

    with OpenAI(max_retries=0) as client:
        messages = [{"role": "user", "content": "Where is Lisbon?"}]
        *_, last = from_openai(client).create_partial(model="model", response_model=Place, messages=messages)
        return last
