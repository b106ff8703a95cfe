"""Secrets in text and in streams, however they are spelt."""

import json
import re
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent import redact
from agent.process.output import BuildLog
from tests.process.test_supervise import run

ODD = "pa\"ss\\wo/rd='é 😀%x"
SPELLINGS = {
    "as written": str,
    "JSON": lambda text: json.dumps(text)[1:-1],
    "JSON in UTF-8": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "PHP's JSON": lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),
    "Gson's JSON": lambda text: json.dumps(text)[1:-1].replace("=", r"\u003D"),
    "JSON in JSON": lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1],
    "a URL's path": quote,
    "a form": quote_plus,
    "lower-case percents": lambda text: re.sub("%..", lambda m: m[0].lower(), quote(text, "")),
    "shlex": lambda text: shlex.quote(text)[1:-1],
    "bash -x": lambda text: text.replace("'", r"'\''"),
}


def streamed(data, cuts):
    mask = redact.StreamMask()
    chunks = [mask.feed(data[a:b]) for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
    return b"".join([*chunks, mask.flush()])


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("secret", [ODD, "-----KEY-----\nAb+c/d\r\nx=\n-----END-----", "ab\ncd"])
def test_each_spelling_is_masked(secret, spell):
    redact.register(secret)
    data = f"<{spell(secret)}>".encode()
    assert redact.mask(data.decode()) == "<***>"
    assert streamed(data, range(len(data))) == b"<***>"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("GET https://bob:p@ss@host/a@b", "GET https://***@host/a@b"),
        ("socks5://token@host", "socks5://***@host"),
        (r'"https:\/\/bob:pw@host\/x"', r'"https:\/\/***@host\/x"'),
        (f"https://aws:{'j' * 3000}@host", "https://***@host"),
        ('{"a":"https://host","b":"me@host"}', '{"a":"https://host","b":"me@host"}'),
        ("https://host:8080/@scope me@host", "https://host:8080/@scope me@host"),
    ],
    ids=range(6),
)
def test_a_login_that_was_never_registered_is_masked(text, masked):
    assert redact.mask(text) == masked
    assert streamed(text.encode(), range(len(text))) == masked.encode()


def test_overlapping_secrets_leave_no_part_of_either():
    redact.register("abcdef")
    redact.register("defghi")
    assert redact.mask("<abcdefghi>") == "<***>"


_PIECES = ["a", "b", "aaaa", "\n", " ", '"', "\\", "/", "'", "%", "é", "😀", ":", "://", "@"]
_TEXTS = st.lists(st.sampled_from(_PIECES), min_size=1, max_size=16).map("".join)


@settings(max_examples=150)
@given(st.lists(_TEXTS, min_size=1, max_size=3), st.data())
def test_any_chunking_gives_the_same_as_masking_the_whole(secrets, data):
    redact._secrets = ()
    for secret in secrets:
        redact.register(secret)
    forms = [spell(secret) for secret in secrets for spell in SPELLINGS.values()]
    words = st.sampled_from([*forms, *(form[:-2] for form in forms), "x://u:p@h", r":\/\/u@"])
    text = "".join(data.draw(st.lists(words | _TEXTS, max_size=8)))
    whole, size = redact.mask(text).encode(), len(text.encode())
    cuts = sorted(data.draw(st.lists(st.integers(0, size))))
    assert streamed(text.encode(), cuts) == whole
    assert streamed(text.encode(), range(size)) == whole


def test_output_is_held_back_only_briefly():
    redact.register("aaaa")
    mask = redact.StreamMask()
    assert mask.feed(b"Downloading...") == b"Downloading..."
    assert mask.feed(b" https://host\n") == b" https://host\n"
    assert mask.feed(b"a" * 5000) == b"***"
    assert len(mask.feed(b" x://" + b"y" * 100_000)) == 100_005


def test_a_secret_that_is_learnt_after_the_log_was_opened_is_masked(tmp_path):
    log = BuildLog(tmp_path / "log", 1000)
    redact.register("late-secret")
    log.note("a late-secret")
    log.close()
    assert log.path.read_text() == "a ***\n"


async def test_our_echo_of_a_command_is_masked(tmp_path):
    redact.register("it's-secret")
    await run(tmp_path, ": it's-secret'")
    assert "secret" not in (tmp_path / "log").read_text()


async def test_an_error_quotes_an_ending_that_could_have_begun_a_login(project):
    project.hook("printf 'a.c:1:1: error: see https://host'; exit 1")
    assert "see https://host" in (await project.run()).error
