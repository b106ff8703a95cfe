"""Amazon's rules, on a stand-in. test_real_servers.py has the tests with a real S3 server."""

import os

import pytest
from aiohttp import web

from agent import redact
from agent.errors import PublishError
from agent.publish.client import Client
from agent.publish.s3 import S3Store
from agent.publish.targets import check_target, publish_to
from tests.publish.amazon import KEYS, Amazon
from tests.publish.samples import DEMO, SNAPSHOT, assert_sound, listed, sample, stamp, target
from tests.publish.standins import serving
from tests.support.machine import write

TOKEN = "a/session+token=="


@pytest.fixture(autouse=True)
def no_real_account(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
async def amazon():
    amazon = Amazon()
    async with serving(amazon.handle) as amazon.url:
        yield amazon


def bucket(amazon, url="s3://maven", **keys):
    return target(url, endpoint=amazon.url, **KEYS | keys)


async def test_every_write_is_signed_as_amazon_demands(amazon, tmp_path):
    for each in (sample(tmp_path), sample(tmp_path, SNAPSHOT, stamp=stamp(1))):
        assert await publish_to(bucket(amazon), [each]) == "published"
        assert await publish_to(bucket(amazon), [each]) == "already there"
    assert listed(amazon.files) == ["1.0", SNAPSHOT]
    assert_sound(amazon.files)


async def test_the_stand_in_refuses_a_signature_of_the_host_alone(amazon, tmp_path, monkeypatch):
    sign = S3Store.address
    monkeypatch.setattr(S3Store, "address", lambda store, *args: sign(store, *args[:2], {}))
    with pytest.raises(PublishError, match=r"403 .* which were not signed"):
        await publish_to(bucket(amazon), [sample(tmp_path)])


async def test_odd_characters_in_a_key(amazon, tmp_path):
    await publish_to(bucket(amazon, "s3://maven/é~=/b/"), [sample(tmp_path, "1.0+5")])
    assert amazon.files[f"é~=/b/{DEMO}/1.0+5/demo-1.0+5.aar"] == b"the AAR"


async def test_a_damaged_upload_is_not_stored(amazon, tmp_path):
    amazon.damages = True
    with pytest.raises(PublishError, match="BadDigest"):
        await publish_to(bucket(amazon), [sample(tmp_path)])
    assert amazon.files == {}


async def test_refusals_name_the_fix(amazon):
    with pytest.raises(PublishError, match=r"SignatureDoesNotMatch.* Check the keys"):
        await check_target(bucket(amazon, secret_access_key="wrong-key"))
    with pytest.raises(PublishError, match=r"region is wrong.* Check `region`"):
        await check_target(bucket(amazon, region="eu-west-1"))
    with pytest.raises(PublishError, match=r"`\.\.` part\. Correct `url`"):
        await check_target(bucket(amazon, "s3://maven/a/../b"))


async def test_the_variables_serve_where_keys_are_not_configured(amazon, monkeypatch):
    variables = {**KEYS, "session_token": TOKEN, "region": "eu-west-1", "endpoint_url": amazon.url}
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    amazon.region = "eu-west-1"
    assert "reachable" in await check_target(bucket(amazon))  # without the variable's token
    amazon.token = TOKEN
    assert "reachable" in await check_target(target("s3://maven"))
    assert TOKEN not in redact.mask(TOKEN)


async def test_a_containers_role_serves_and_profiles_do_not(amazon, tmp_path, monkeypatch):
    async def role(_request):
        keys = dict(zip(("AccessKeyId", "SecretAccessKey"), KEYS.values(), strict=True))
        return web.json_response({**keys, "Token": TOKEN, "Expiration": "2999-01-01T00:00:00Z"})

    profile = "[mine]\naws_access_key_id = OTHER\naws_secret_access_key = other-secret\n"
    monkeypatch.setenv("HOME", str(write(tmp_path, {".aws/credentials": profile})))
    monkeypatch.setenv("AWS_PROFILE", "mine")
    to, amazon.token = target("s3://maven", endpoint=amazon.url), TOKEN
    with pytest.raises(PublishError, match=r"finding credentials .* Set `access_key_id`"):
        await check_target(to)
    async with serving(role) as url:
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
        assert "reachable" in await check_target(to)


@pytest.mark.parametrize(
    ("virtual", "expected"),
    [
        ("false", "https://s3.eu-west-1.amazonaws.com/maven/a/b"),
        ("true", "https://maven.s3.eu-west-1.amazonaws.com/a/b"),
    ],
)
async def test_amazons_own_address(monkeypatch, virtual, expected):
    """Nothing is sent."""
    monkeypatch.setenv("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", virtual)
    store = S3Store(Client(target("s3://maven/a", region="eu-west-1", **KEYS), session=None))
    assert str((await store.address("GET", "b", {})).with_query(None)) == expected
