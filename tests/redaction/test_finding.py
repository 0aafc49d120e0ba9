"""What is a secret, and what only looks like one."""

import base64
import json
import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamcorpus import check
from streamcorpus.config.configuration import DEFAULT
from streamcorpus.core import jsontext
from streamcorpus.interop.files import Search
from streamcorpus.redaction.masker import Masker
from streamcorpus.redaction.redactor import ANSWER, redact
from tests.streams import cassette, chat, chunk, pieces, save

KEY = "q7Lm4Xv9Tb2Nc8Rw5YhZ3kP6"
WEAK = "tr0ub4dor"


def tool_result(text):
    return {"messages": [{"role": "tool", "content": text}]}


# The shapes in which the request types of openai, anthropic and google-genai hold a credential.
FIELDS = [
    {"tools": [{"type": "mcp", "authorization": "@"}]},
    {"tools": [{"type": "mcp", "headers": {"X-Custom-Auth": "@"}}]},
    {"tools": [{"type": "mcp", "headers": {"X-Anything": "@"}}]},
    {"tools": [{"type": "mcp", "headers": [{"name": "X-Api-Key", "value": "@"}]}]},
    {"tools": [{"type": "mcp", "headers": [["Accept", "*/*"], ["Authorization", "Basic @"]]}]},
    {"network_policy": {"domain_secrets": [{"domain": "a.test", "name": "DEBUG", "value": "@"}]}},
    {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": "@"}}}]},
    {"data_sources": [{"parameters": {"authentication": {"encoded_api_key": "@"}}}]},
    {"mcp_servers": [{"authorization_token": "@"}]},
    {"auth": {"type": "static_bearer", "token": "@"}},
    {"auth": {"refresh": {"refresh_token": "@", "token_endpoint_auth": {"client_secret": "x"}}}},
    {"secret_name": "A", "secret_value": "@"},
    {"tools": [{"retrieval": {"externalApi": {"authConfig": {"apiKeyConfig": {"apiKeyString": "@"}}}}}]},
    {"authConfig": {"oidcConfig": {"idToken": "@"}}},
    {"env": {"GITHUB_TOKEN": "@"}},
    {"client_secret": {"value": "@", "expires_at": 1}},
    {"API-KEY": "@"},
    {"user": {"newPassword": "@"}},
    {"api_keys": ["@"]},
]
TEXTS = [
    '{"access_token": "@"}',
    json.dumps({"body": json.dumps({"a": [{"Client-Secret": "@"}]})}),
    'The reply was {"password": "@"}, sorry',
    "{'api_key': '@'}",
    '{"db_password": "@", "cut',
    "HOME=/root\nDB_PASSWORD=@\nTERM=xterm",
    "export STRIPE_SECRET='@'",
    "db:\n  password: @\n  port: 5432",
    "postgres://app:@@db.test/prod".replace("@@", "@\0"),
    "redis://:@\0cache.test:6379",
    "Server=db;User Id=sa;Pwd=@;Encrypt=true",
    "Endpoint=sb://a.test/;SharedAccessKeyName=root;SharedAccessKey=@",
    "see https://a.test/x.png?sv=2024&sig=@ now",
    "https://a.test/x?X-Amz-Expires=60&X-Amz-Signature=@",
    "curl -u deploy:@ https://a.test",
    'curl -H "Authorization: Token @" https://a.test',
    "mysql --password @ prod",
]


def filled(template, secret):
    return json.dumps(template).replace("@", secret).replace("\\u0000", "@")


@pytest.mark.parametrize("secret", [KEY, WEAK])
@pytest.mark.parametrize("body", [*FIELDS, *map(tool_result, TEXTS)], ids=lambda body: json.dumps(body)[-60:])
def test_a_credential_in_a_request_is_found_by_its_place(body, secret):
    text = filled(body, secret)
    for spelled in (text, text.replace("&", r"\u0026").replace("/", r"\/"), json.dumps(json.loads(text), indent=2)):
        stored = Masker().request(spelled.encode())
        assert secret.encode() not in stored and jsontext.parses(stored)
        assert Masker().request(stored) == stored


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\\n"])
def test_a_private_key_is_masked_on_both_sides(newline):
    lines = pieces(base64.b64encode(random.Random(1).randbytes(200)).decode(), 64)
    text = newline.join(["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"])
    masked = redact(cassette(chat(pieces(text, 5)), body=tool_result(text)), DEFAULT)
    kept = masked.request.body.decode() + check(masked.chunks).text
    assert [line for line in lines if line[:8] in kept] == [] and kept.count("END RSA PRIVATE KEY") == 2


def test_a_secret_of_the_body_is_masked_where_the_model_repeats_it():
    masked = redact(cassette(chat(pieces(f"It is {WEAK}.", 3)), body=tool_result(f"DB_PASSWORD={WEAK}")), DEFAULT)
    assert check(masked.chunks).text == "It is *********." and ANSWER in masked.redacted


def test_hundreds_of_secrets_are_each_masked_where_they_are_echoed():
    secrets = [random.Random(number).randbytes(12).hex() for number in range(300)]
    body = {"users": [{"password": each} for each in secrets]}
    assert set(check(redact(cassette(chat(secrets), body=body), DEFAULT).chunks).text) == {"*", "9"}


ORDINARY = [
    "Open proj_2024_quarterly_report_final.xlsx and org-chart-2024-engineering-team",
    "Then flash fw_update_2024_03_15_release.bin",
    "fw_3f9a8b7c6d5e4f3a2b1c0d9e.bin hf_hub_download_with_retries_2024 sk-learn-compatible-estimators-2024-v2",
    'api_key = os.environ["OPENAI_API_KEY"]\nclient = OpenAI(api_key=api_key)\npassword = getpass()',
    "def login(user: str, password: str) -> Token:\n    token = lexer.next_token()\n    return self.access_token",
    "export OPENAI_API_KEY=your-key-here\nexport TOKEN=$CI_TOKEN\nSECRET=<secret>\nMAX_TOKENS=4096\nPWD=/home/me",
    "Use postgres://user:password@localhost/db, or mysql://root:${PASSWORD}@db, and write to me@a.test",
    "Send Authorization: Bearer YOUR_ACCESS_TOKEN_GOES_HERE. The secret: patience. A password: never share it.",
    "A key file starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----.",
    '{"account_id": "CHK-004512", "next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA", "sort_key": "name"}',
    '{"password": {"type": "string", "description": "At least 8 letters"}, "required": ["password", "user"]}',
    "It lives at projects/my-project/locations/us-central1, or https://YOUR_RESOURCE.openai.azure.com",
    "const token = await auth.getToken();\nif (password === confirm) { setSecret(secret); }",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_talk_about_secrets_stays_as_it_was(text):
    for deltas in ([text], pieces(text, 4)):
        original = cassette(chat(deltas), body=tool_result(text))
        masked = redact(original, DEFAULT)
        assert (masked.body, masked.request.body, masked.redacted) == (original.body, original.request.body, ())


def test_a_tutorials_weak_password_stays_in_an_answer():
    original = cassette(chat(pieces("Run:\nPOSTGRES_PASSWORD=hunter2\npsql postgres://app:s3cret@db/x", 4)))
    assert redact(original, DEFAULT).body == original.body


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_is_never_damaged(encode):
    chance = random.Random(2)
    blob = encode(chance.randbytes(3_000_000)).decode()
    for prefix in ("/AIza", "+ABSK", "/AKIA", "-sk-", "_hf_", "-org-", "/eyJ"):  # each turns up by chance in the end
        if encode is base64.urlsafe_b64encode or prefix[0] not in "-_":
            blob += prefix + "".join(chance.choices(string.ascii_letters + string.digits, k=35)) + "+" + blob[:200]
    data = jsontext.dumps({"image": blob})
    assert Masker().request(data) == Masker().wire(data) == data


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://a.test/v1/projects/@/locations/us/publishers/google/models/m:streamGenerateContent", "acme-prod"),
        ("https://a.test/v1/projects/@/locations/us/publishers/google/models/m:streamGenerateContent", "acmeprod"),
        ("https://@.openai.azure.com/openai/deployments/d/chat/completions", "acme-east"),
        ("https://@.services.ai.azure.com/models/chat/completions", "acme"),
    ],
)
def test_a_cloud_name_is_masked_wherever_it_is_echoed(url, name):
    url = url.replace("@", name)
    error = jsontext.dumps({"error": {"message": f"Denied for {name}", "details": [{"consumer": f"projects/{name}"}]}})
    failed = cassette([error], url=url, status=403, headers={"location": url}, body={"cachedContent": url})
    answered = cassette(chat([f"Your project {name} is fine"]), url=url)
    assert name not in repr([redact(failed, DEFAULT), redact(answered, DEFAULT)])


def test_a_project_that_is_named_like_a_word_damages_no_stream():
    original = cassette(chat(["a model of content"]), url="https://a.test/v1/projects/model/locations/us/x")
    assert redact(original, DEFAULT).body == original.body


def test_a_secret_that_a_reply_hands_out_is_masked_and_a_signature_is_not():
    reply = {"client_secret": {"value": f"ek_{KEY}"}, "tunnel_token": KEY, "signature": KEY[::-1]}
    masked = json.loads(Masker().wire(json.dumps(reply, indent=2).encode()))
    assert KEY not in json.dumps(masked) and masked["signature"] == KEY[::-1]


def test_record_and_import_say_when_a_mask_changes_a_tool_call(cli):
    call = chunk({"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": f'{{"password": "{WEAK}"}}'}}]})
    save(cli.folder / "in" / "call.jsonl.zst", cassette([call, *chat([], "tool_calls")]))
    save(cli.folder / "in" / "prompt.jsonl.zst", cassette(chat(), body={"password": KEY}))
    (warning,) = (line for line in cli("import", "in", "-o", "out").err.splitlines() if "warning" in line)
    assert "call.jsonl.zst: a mask changed its answer or a tool call" in warning


_words = st.sampled_from(
    ["password", "token", "headers", "value", "name", "=", ": ", '"', "\\", "\n", "é😀", KEY, WEAK]
)
_texts = st.lists(_words, max_size=6).map("".join)
_values = st.recursive(
    _texts | st.integers(0, 10**6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words, inner, max_size=3) | inner.map(json.dumps),
)


@given(st.dictionaries(_words, _values, min_size=1), st.booleans(), st.data())
def test_no_mask_breaks_json_or_changes_a_responses_length(value, ascii_only, data):
    body = json.dumps(value, ensure_ascii=ascii_only).encode()
    assert jsontext.parses(Masker().request(body)) and jsontext.parses(Masker().wire(body))
    cut = body[: data.draw(st.integers(0, len(body)))]
    assert [len(Masker().wire(each)) for each in (body, cut)] == [len(body), len(cut)]


def test_no_real_answer_or_tool_call_changes(shared):
    found = Search([str(shared / "corpus")], DEFAULT).all()
    masked = [(each, redact(each.cassette, DEFAULT)) for each in found]
    changed = [each.name for each, after in masked if ANSWER in after.redacted and after.meta.dialect]
    assert len(found) > 316 and changed == []
