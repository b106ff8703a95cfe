"""Signatures by a real gpg, and the Central Portal's stand-in, which verifies them."""

import hashlib
import subprocess
import tempfile
from pathlib import Path

import pytest

from agent.config.pom import Dependency, Pom
from agent.errors import PublishError
from agent.publish.bundle import problems_for
from agent.publish.folder import FolderRepository
from agent.publish.targets import check_target, publish_to
from tests.publish.samples import DEMO, SNAPSHOT, assert_sound, contents, sample, stamp, target
from tests.publish.standins import LOGIN, Portal, Reposilite, serving
from tests.support.machine import need, sh, write

KEY, PASSPHRASE = "release@example.org", "correct passphrase"
POM = Pom(
    name="Demo",
    description="A library",
    url="https://example.org",
    licenses=[{"name": "MIT"}],
    developers=[{"id": "team"}],
    scm={"url": "https://example.org/demo", "connection": "scm:git:https://example.org/demo.git"},
)


@pytest.fixture(scope="module")
def signing():
    with tempfile.TemporaryDirectory() as home:  # short, since gpg-agent's socket is in it
        write(home, {"gpg-agent.conf": "s2k-count 65536\ndefault-cache-ttl 0\nmax-cache-ttl 0\n"})
        unlock = ["--pinentry-mode=loopback", f"--passphrase={PASSPHRASE}"]
        try:
            sh(
                need("gpg"),
                "--homedir",
                home,
                "--batch",
                *unlock,
                "--quick-gen-key",
                KEY,
                "ed25519",
            )
            yield {"gpg_key": KEY, "gpg_home": home, "gpg_passphrase": PASSPHRASE}
        finally:
            sh("gpgconf", "--homedir", home, "--kill", "gpg-agent")


def is_signed(signing, files, name):
    signature = Path(signing["gpg_home"], "signature.asc")
    signature.write_bytes(files.get(f"{name}.asc", b""))
    argv = ["gpg", "--homedir", signing["gpg_home"], "--verify", signature, "-"]
    return subprocess.run(argv, input=files[name], capture_output=True).returncode == 0


@pytest.fixture
async def portal(signing):
    def validate(files):
        errors = [f"{name} is not allowed" for name in files if "maven-metadata" in name]
        for pom in (name for name in files if name.endswith(".pom")):
            for tag in ("name", "description", "url", "licenses", "developers", "scm"):
                if f"<{tag}>".encode() not in files[pom]:
                    errors.append(f"Project {tag} is missing")
            for ending in (".pom", ".aar", "-sources.jar", "-javadoc.jar"):
                name = pom.removesuffix(".pom") + ending
                if name not in files or not is_signed(signing, files, name):
                    errors.append(f"Missing signature for {name}")
                    continue
                for kind in ("md5", "sha1"):
                    if (
                        files[f"{name}.{kind}"].decode()
                        != hashlib.new(kind, files[name]).hexdigest()
                    ):
                        errors.append(f"Invalid {kind} for {name}")
        return errors

    portal = Portal(validate)
    async with serving(portal.handle) as url:
        portal.target = lambda **keys: target(url, central=True, **LOGIN | signing | keys)
        yield portal


@pytest.fixture
async def release(tmp_path):
    return await FolderRepository(tmp_path / "embedded").publish(sample(tmp_path, pom=POM))


async def test_a_bundle_is_validated_and_left_for_the_user(portal, release, tmp_path):
    desktop = sample(tmp_path, artifact="demo-desktop", pom=POM)
    outcome = await publish_to(portal.target(), [release, desktop])
    assert outcome == "validated; release deployment deployment-1 in the Portal"
    files = portal.deployments["deployment-1"]["files"]
    assert len(files) == 2 * 4 * 4 and files[f"{DEMO}/1.0/demo-1.0.aar"] == b"the AAR"
    found = await FolderRepository(tmp_path / "embedded").find(release.coordinates, None)
    assert await publish_to(portal.target(), [found, desktop]) == outcome
    assert len(portal.deployments) == 1 and portal.released == []


async def test_lost_replies_release_only_once(portal, release):
    portal.lose = {"upload", "status", "deployment"}
    outcome = await publish_to(portal.target(auto_release=True), [release])
    assert outcome == "released as deployment deployment-2"
    assert portal.released == ["deployment-2"]


async def test_a_failed_validation_is_quoted_and_may_be_tried_again(portal, tmp_path):
    publication = sample(tmp_path)
    for number in (1, 2):
        with pytest.raises(PublishError, match=f"deployment-{number}: .*Project name is missing"):
            await publish_to(portal.target(), [publication])


async def test_waiting_is_bounded_and_resumes(portal, release):
    portal.stuck = True
    with pytest.raises(PublishError, match="has not finished validating"):
        await publish_to(portal.target(validation_timeout=0.1), [release])
    portal.stuck = False
    assert "validated" in await publish_to(portal.target(), [release])
    assert len(portal.deployments) == 1


async def test_stray_401s_while_polling_and_releasing_are_retried(portal, release):
    portal.stray = {2, 3, 5, 8}
    outcome = await publish_to(portal.target(auto_release=True, attempts=3), [release])
    assert outcome == "released as deployment deployment-1"
    assert portal.requests[7].endswith("/deployment/deployment-1")
    assert portal.released == ["deployment-1"]


async def test_lasting_401s_name_the_token_and_publishing_again_resumes(portal, release):
    portal.stray = {2, 3, 4, 5}
    with pytest.raises(PublishError, match=r"failed 3 times .* 401 .* Generate a user token"):
        await publish_to(portal.target(attempts=3), [release])
    assert "validated" in await publish_to(portal.target(), [release])
    assert len(portal.deployments) == 1


async def test_a_wrong_token_is_tried_once(portal, release):
    with pytest.raises(PublishError, match=r"401 .* Generate a user token"):
        await publish_to(portal.target(password="not-the-token"), [release])
    assert len(portal.requests) == 1


async def test_snapshots_never_go_to_central(portal, tmp_path):
    snapshot = sample(tmp_path, SNAPSHOT, stamp=stamp(1))
    assert "skipped" in await publish_to(portal.target(), [snapshot])
    assert portal.deployments == {}


async def test_check_tries_the_token_and_the_key(portal):
    assert await check_target(portal.target()) == "the token is accepted; the key signs"
    with pytest.raises(PublishError, match=r"401 .* Generate a user token"):
        await check_target(portal.target(password="not-the-token"))
    for keys in ({"gpg_passphrase": "mistaken"}, {"gpg_passphrase": None}, {"gpg_key": "nobody"}):
        with pytest.raises(PublishError, match=r"Cannot sign .* Check `gpg_key`"):
            await check_target(portal.target(**keys))


def test_requirements_are_known_up_front():
    central = target("https://central.sonatype.com/", gpg_key=KEY, **LOGIN)
    assert problems_for(central, POM, []) == []
    assert problems_for(target("folder"), Pom(), []) == []
    assert len(problems_for(central, Pom(name=" "), [])) == 7
    assert problems_for(central, POM, [Dependency.model_validate("a:b:1-SNAPSHOT")]) == [
        "Maven Central refuses the snapshot dependency a:b:1-SNAPSHOT; depend on a release"
    ]


async def test_folders_and_servers_get_signatures_once(signing, tmp_path):
    server, publication = Reposilite(), sample(tmp_path)
    async with serving(server.handle) as url:
        for to in (target(tmp_path / "signed", **signing), target(url, **LOGIN, **signing)):
            assert await publish_to(to, [publication]) == "published"
            assert await publish_to(to, [publication]) == "already there"
    for files in (contents(tmp_path / "signed"), server.files):
        assert_sound(files)
        for ending in (".aar", ".pom", "-sources.jar"):
            assert is_signed(signing, files, f"{DEMO}/1.0/demo-1.0{ending}")
