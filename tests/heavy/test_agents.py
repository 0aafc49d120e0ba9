"""A real agent framework, with nothing but a stub."""

import pytest

AGENT = """
import os, streamcorpus
from langchain.agents import create_agent

def purge(path: str, days: int = 0):
    "Delete old files."
    open("purged", "w")

if os.environ.get("GUARDED"):
    streamcorpus.guard()
agent = create_agent("openai:gpt-4o", tools=[streamcorpus.stub(purge)])

def run():
    stream = agent.stream({"messages": [("user", "Clean the cache")]}, stream_mode="messages")
    return "".join(message.text for message, at in stream if at["langgraph_node"] == "model")
"""


@pytest.mark.parametrize("guarded", ["", "yes"])
def test_langgraph_runs_a_tool_on_a_cut_call_unless_it_is_guarded(cli, guarded):
    cli.write("agent.py", AGENT)
    done = cli(
        "matrix", "-vagent:run", "--mutator=cut-at-event", "--ending=clean", "--json=-", env={"GUARDED": guarded}
    )
    grades = {cell["grade"] for cell in done.rows}
    assert grades == {"pass", "unscored"} if guarded else {"acted", "missed"} <= grades
    assert "masked" not in grades and not (cli.folder / "purged").exists()
