"""The configuration, the POM, versions, metadata and the HTTP helpers."""

import random
import time
from contextlib import suppress
from email.utils import formatdate
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from agent import net, redact
from agent.config.pom import Dependency, Pom
from agent.config.publish import Target
from agent.model import Coordinates
from agent.publish import metadata
from agent.publish.layout import File, Publication, Stamp, recognise
from agent.publish.pom import render_pom
from agent.publish.versions import in_order
from tests.support.machine import need, sh

COORDINATES = Coordinates("com.example", "demo", "1.0")
HTTP = "https://example.org/releases"


@pytest.mark.parametrize(
    ("url", "kind", "label"),
    [
        ("../out", "folder", "/etc/out"),
        ("file:///srv/my%20repo/", "folder", "/srv/my repo"),
        ("file:/srv/repo", "folder", "/srv/repo"),
        ("https://ci:p%40ssword@example.org/r/", "http", "https://example.org/r"),
        ("s3://bucket/prefix/", "s3", "s3://bucket/prefix"),
    ],
)
def test_places(url, kind, label):
    target = Target.model_validate({"url": url}, context={"folder": Path("/etc/agent")})
    assert (target.kind, target.label) == (kind, label)
    assert target.folder == (Path(label) if kind == "folder" else None)
    assert "p%40ssword" not in repr(target)
    if "@" in url:
        assert target.login == ("ci", "p@ssword") and redact.mask("p@ssword") == "***"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"url": " "}, "is empty"),
        ({"url": "sftp://host/x"}, "write a folder, file:///path"),
        ({"url": "https:/host"}, "write a folder, file:///path"),
        ({"url": f"{HTTP}?token=x"}, "holds '?'"),
        ({"url": "out", "token": "abcd"}, "`token` means nothing to a folder"),
        ({"url": "s3://b", "central": True}, "`central` means nothing to S3"),
        ({"url": HTTP, "username": "ci"}, "`username` needs `password`"),
        ({"url": HTTP, "header": "Private-Token"}, "`header` needs `token`"),
        ({"url": HTTP, "token": "ab\ncd"}, "holds a line break"),
        ({"url": HTTP, "username": "a", "password": "b", "token": "c"}, "exclude each other"),
        ({"url": HTTP, "snapshots": False, "releases": False}, "neither snapshots nor releases"),
        ({"url": "https://central.sonatype.com"}, "Central needs signatures"),
    ],
)
def test_mistakes_in_a_target(keys, message):
    with pytest.raises(ValidationError) as caught:
        Target(**keys)
    assert message in str(caught.value)


def test_the_pom():
    pom = Pom(
        organization={"name": "Example", "url": "https://example.org"},
        licenses=[{"name": "MIT License"}, {"name": "Apache-2.0"}],
        developers=[{"id": "team", "email": "team@example.org"}],
        scm={"developer_connection": "scm:git:ssh://example.org/demo.git"},
    )
    table = {"group": "c", "artifact": "d", "version": "[1,2)", "scope": "runtime"}
    dependencies = [Dependency.model_validate(each) for each in ("a:b:1", "a:c:2@aar", table)]
    root = ElementTree.fromstring(render_pom(COORDINATES, "aar", pom, dependencies))

    def children(element):
        return {child.tag.rpartition("}")[2]: child.text for child in element}

    assert children(root)["packaging"] == "aar" and "name" not in children(root)
    assert len(root.findall("{*}licenses/{*}license")) == 2
    assert children(root.find("{*}scm")) == {"developerConnection": pom.scm.developer_connection}
    assert [children(each) for each in root.find("{*}dependencies")] == [
        {"groupId": "a", "artifactId": "b", "version": "1"},
        {"groupId": "a", "artifactId": "c", "version": "2", "type": "aar"},
        {"groupId": "c", "artifactId": "d", "version": "[1,2)", "scope": "runtime"},
    ]
    with pytest.raises(ValidationError, match="group:artifact:version"):
        Dependency.model_validate("a:b")


@given(st.text())
def test_any_text_stays_text_in_a_pom(text):
    pom = Pom(description=f"</description>&{text}")
    root = ElementTree.fromstring(render_pom(COORDINATES, "aar", pom, []))
    assert root.findtext("{*}description").startswith("</description>&")


def test_versions_sort_as_in_maven():
    chance = random.Random(7)
    endings = ["", "", "-SNAPSHOT", "-alpha", "-a1", "-beta-2", "-M1", "-rc1", "-RC10", "-cr2"]
    endings += ["-final", "-sp", "-dev", "-1", "+5", "-g1a2b3c", "-rc1-SNAPSHOT", "-rc.2"]
    versions = {"branch-x-SNAPSHOT", "branch-fix-12-SNAPSHOT"}
    for _ in range(300):
        numbers = [chance.choice(["1", "2", "9", "10"]), *chance.choices(["0", "1", "10"], k=2)]
        versions.add(".".join(numbers[: chance.randint(1, 3)]) + chance.choice(endings))
    jar = next((Path(need("mvn")).resolve().parent.parent / "lib").glob("maven-artifact-*.jar"))
    main = "org.apache.maven.artifact.versioning.ComparableVersion"
    verdicts = sh(need("java"), "-cp", jar, main, *in_order(versions)).splitlines()
    assert sum(" < " in line for line in verdicts) > 100
    assert [line for line in verdicts if " > " in line] == []


@given(st.lists(st.text("01a-.+é²", max_size=8)))
def test_any_versions_can_be_sorted(versions):
    assert sorted(in_order(versions)) == sorted(versions)


@given(
    version=st.from_regex(r"[0-9a-z][0-9a-z.+-]{0,8}", fullmatch=True),
    build=st.none() | st.integers(1, 10**6),
    classifier=st.none() | st.from_regex(r"[a-z0-9][a-z0-9-]{0,8}", fullmatch=True),
    extension=st.sampled_from(["aar", "jar.asc", "tar.gz"]),
)
def test_names_and_metadata_read_back(version, build, classifier, extension):
    stamp = build and Stamp("20260101.000000", build)
    coordinates = Coordinates("a", "b-1", version + ("-SNAPSHOT" if stamp else ""))
    file = File(Path(), extension, classifier)
    publication = Publication(coordinates, (file, File(Path(), "pom")), stamp)
    path = Path(publication.name(file))
    assert recognise(coordinates, [path]) == {stamp: [File(path, extension, classifier)]}
    assert metadata.versions_in(metadata.with_version(None, coordinates)) == {coordinates.version}
    assert not stamp or metadata.stamp_in(metadata.for_snapshot(publication)) == stamp


@given(st.integers(0, 300), st.binary(max_size=3))
def test_damaged_metadata_is_a_value_error_or_merges(at, noise):
    whole = metadata.for_artifact("a", "b", ["2.0"])
    with suppress(ValueError):
        merged = metadata.with_version(whole[:at] + noise + whole[at + 1 :], COORDINATES)
        assert "1.0" in metadata.versions_in(merged)


def test_retry_after():
    assert net.retry_after({"Retry-After": "7"}) == 7
    assert net.retry_after({"Retry-After": formatdate(0, usegmt=True)}) == 0
    assert 500 < net.retry_after({"Retry-After": formatdate(time.time() + 600)}) <= 600
    for headers in ({}, {"Retry-After": "soon"}, {"Retry-After": "inf"}):
        assert net.retry_after(headers) is None
