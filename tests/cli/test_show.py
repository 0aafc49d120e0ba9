import pytest

from tests.streams import cassette, chat, save, shipped


def test_a_shipped_name_is_enough(cli):
    assert cli("show", "ollama/text", "--body").out.encode() == shipped("ollama/text").cassette.body
    assert "ollama/txet: No such file" in cli("show", "ollama/txet").error


@pytest.fixture
def listed(cli):
    for name in ("run/0001.jsonl.zst", "run/0002.jsonl.zst"):
        save(cli.folder / "all" / name, cassette(chat([name])))
    cli("export", "all/run", "--format=har", "-o", "all/har")
    save(cli.folder / "all" / "run/0001.jsonl", cassette(chat(["a namesake"])))
    return {row["name"]: row["body_sha256"] for row in cli("show", "all", "--json").rows}


def test_each_listed_name_is_accepted(cli, listed):
    def shown(*arguments):
        return [row["body_sha256"] for row in cli("show", *arguments, "--json").rows]

    names = sorted(listed, reverse=True)
    assert "run/0001~2" in names and any("#" in name for name in names)
    assert shown("all", *names) == [listed[name] for name in names]
    assert shown(*(f"all/{name}" for name in names)) == [listed[name] for name in names]
    cli.write("streamcorpus.toml", "cassettes = 'all'")
    assert shown("run/0002") == [listed["run/0002"]]


def test_another_command_says_where_a_shipped_name_is(cli):
    path = cli("check", "openai-chat/text").error.split()[-1]
    assert cli("check", path).status == 0
