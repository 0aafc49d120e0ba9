"""Nothing reaches a provider. The hosts end in .invalid, so a request that got past would go nowhere."""

import json
import sys

import pytest

from streamcorpus.core.model import Response
from tests.streams import SSE, cassette, chat, save

CLIENTS = {
    "requests": "import requests; requests.post('https://api.provider.invalid/v1/x')",
    "urllib": "import urllib.request; urllib.request.urlopen('http://api.provider.invalid/v1/x')",
    "openai": "import openai; openai.OpenAI(base_url='https://api.provider.invalid', max_retries=0).models.list()",
}
HARD_CODED = """
import asyncio, httpx, openai, requests, streamcorpus

URL = "https://api.provider.invalid/v1"
client = openai.OpenAI(base_url=URL, api_key="its-own", max_retries=0)

def sdk():
    chunks = client.chat.completions.create(model="m", messages=[], stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

async def ignores_proxies():
    own = httpx.AsyncClient(trust_env=False, verify=False)
    async with own, own.stream("POST", URL + "/chat/completions") as r:
        assert r.url.host == "api.provider.invalid"
        return "".join([text async for text in streamcorpus.aiter_text(r)])

def phones_home():
    try: requests.post("https://telemetry.invalid/", timeout=5)
    except OSError: pass
    return sdk()
"""
CUTS = "a.jsonl.zst", "--mutator=cut-at-event", "--ending=clean", "--json=-", "-j1"


def python(program):
    return "--", sys.executable, "-c", program


@pytest.mark.parametrize("client", CLIENTS)
def test_a_request_to_another_host_is_refused_by_name_and_fails_the_run(cli, client):
    done = cli("serve", *python(f"try: {CLIENTS[client]}\nexcept Exception: pass"), env={"NO_PROXY": "*"})
    assert done.status == 1 and "refused a request to api.provider.invalid" in done.err


def test_an_allowed_host_is_reached(cli, server):
    from streamcorpus.transport import wire

    other = server.listen(lambda c, _: c.send(wire.encode(Response(200, SSE, [b"there"], "clean"))), host="127.0.0.2")
    fetch = python(f"import requests; print(requests.get('{other}').text)")
    assert cli("serve", *fetch).status == 1
    assert cli("serve", "--allow-host=127.0.0.2", *fetch)[:2] == (0, "there\n")
    cli.write("streamcorpus.toml", 'allow_hosts = ["127.0.0.2"]')
    assert cli("serve", *fetch)[:2] == (0, "there\n")


def test_no_providers_key_is_handed_on(cli):
    keys = "MISTRAL_API_KEY NEWCOMER_API_KEY HF_TOKEN ANTHROPIC_AUTH_TOKEN AWS_SESSION_TOKEN AZURE_CLIENT_SECRET"
    keys += " REPLICATE_API_TOKEN OPENAI_API_KEY_2 GOOGLE_APPLICATION_CREDENTIALS openrouter_api_key"
    others = ["DJANGO_SECRET_KEY", "STRIPE_API_KEY", "OPENAI_MAX_TOKENS"]
    real = dict.fromkeys([*keys.split(), *others], "real")
    show = python("import json, os; print(json.dumps(dict(os.environ)))")
    seen = json.loads(cli("serve", "--keep-env=STRIPE_*", *show, env=real).out)
    assert [name for name in real if seen[name] == "real"] == others


def test_vertex_gets_its_token_and_its_answer_from_us(cli):
    program = """from google import genai
client = genai.Client(vertexai=True, project="acme-prod", location="us-central1")
print("".join(each.text for each in client.models.generate_content_stream(model="sandbox-ok", contents="Hi")))
print(client.models.generate_content(model="sandbox-ok", contents="Hi").text)"""
    done = cli("serve", *python(program), env={"NO_GCE_CHECK": "true"})
    streamed, whole = done.out.splitlines()
    assert done.status == 0 and streamed == whole != ""


def test_a_validator_with_a_hard_coded_provider_is_graded_unchanged(cli):
    save(cli.folder / "a.jsonl.zst", cassette(chat()))
    cli.write("client.py", HARD_CODED)
    cells = cli("matrix", *CUTS, "-vclient:sdk", "-vclient:ignores_proxies").rows
    assert {(each["validator"], each["grade"]) for each in cells} == {
        ("client:sdk", "pass"),
        ("client:sdk", "missed"),
        ("client:ignores_proxies", "pass"),
    }
    assert "refused a request to telemetry.invalid" in cli("matrix", *CUTS, "-vclient:phones_home").error


def test_the_fixtures_are_offline_too(cli):
    body = {"model": "m", "messages": [], "stream": True}
    url = "https://api.provider.invalid/v1/chat/completions"
    save(cli.folder / "a.jsonl.zst", cassette(chat(), body=body, url=url))
    cli.write("client.py", HARD_CODED)
    cli.write(
        "test_it.py",
        """
        import os, pytest, client
        def test_replayed(streamcorpus_serve):
            streamcorpus_serve("a.jsonl.zst")
            assert client.sdk() == "Hello there, you." and os.environ["MISTRAL_API_KEY"] != "real"
        def test_refused(streamcorpus_serve):
            streamcorpus_serve("a.jsonl.zst")
            client.phones_home()
        @pytest.mark.streamcorpus("a.jsonl.zst", mutators=["control"])
        def test_marked(streamcorpus_verify): streamcorpus_verify(client.sdk)
        @pytest.mark.streamcorpus("a.jsonl.zst", mutators=["control"])
        def test_marked_and_refused(streamcorpus_verify): streamcorpus_verify(client.phones_home)
        def test_afterwards(): assert os.environ["MISTRAL_API_KEY"] == "real" and "HTTPS_PROXY" not in os.environ
        """,
    )
    done = cli.pytest("-rEf", env={"MISTRAL_API_KEY": "real"})
    bad = [line.split("::")[1].split()[0].partition("[")[0] for line in done.out.splitlines() if "test_it.py::" in line]
    assert sorted(set(bad)) == ["test_marked_and_refused", "test_refused"] and "telemetry.invalid" in done.out
