"""Publications to test with, and what must hold of any repository."""

import hashlib
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agent.config.pom import Pom
from agent.config.publish import Target
from agent.errors import PublishError
from agent.model import Coordinates
from agent.publish.layout import File, Publication, Stamp
from agent.publish.pom import render_pom
from agent.publish.targets import publish_to

DEMO = "com/example/demo"
SNAPSHOT = "1.1-SNAPSHOT"


def stamp(build, day="20260101"):
    return Stamp(f"{day}.120000", build)


def sample(work, version="1.0", content=b"the AAR", stamp=None, artifact="demo", pom=None):
    coordinates = Coordinates("com.example", artifact, version)
    folder = Path(tempfile.mkdtemp(prefix="sample-", dir=work))
    (folder / "pom").write_bytes(render_pom(coordinates, "aar", pom or Pom(), []))
    (folder / "aar").write_bytes(content)
    (folder / "sources").write_bytes(b"the sources")
    files = File(folder / "pom", "pom"), File(folder / "aar", "aar")
    return Publication(coordinates, (*files, File(folder / "sources", "jar", "sources")), stamp)


def target(url, **keys):
    return Target(url=str(url), **({"delay": 0} if "://" in str(url) else {}) | keys)


def contents(root):
    paths = sorted(path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def listed(files):
    document = files.get(f"{DEMO}/maven-metadata.xml", b"<metadata/>")
    return [element.text for element in ElementTree.fromstring(document).iter("version")]


def current(files, version=SNAPSHOT):
    """The AAR that a resolver takes for this snapshot."""
    root = ElementTree.fromstring(files[f"{DEMO}/{version}/maven-metadata.xml"])
    value = root.findtext(".//snapshotVersion[extension='aar']/value")
    return files[f"{DEMO}/{version}/demo-{value}.aar"]


def assert_sound(files, *, complete=True, kinds=("md5", "sha1", "sha256", "sha512")):
    """No checksum is wrong, and all that metadata names is there. `complete`: nothing else is."""
    visible = {name: data for name, data in files.items() if "/." not in name}
    assert not complete or visible.keys() == files.keys()
    for name, data in visible.items():
        stem, _, extension = name.rpartition(".")
        if extension in ("md5", "sha1", "sha256", "sha512"):
            assert stem in files or not complete
        elif extension != "asc":
            for kind in kinds:
                if complete or extension != "xml" or f"{name}.{kind}" in files:
                    assert files[f"{name}.{kind}"].decode() == hashlib.new(kind, data).hexdigest()
        if extension == "pom":
            assert {f"{stem}.aar", f"{stem}-sources.jar"} <= files.keys()
        if extension == "aar" and complete:
            assert f"{stem}.pom" in files
        if name.endswith("-SNAPSHOT/maven-metadata.xml"):
            folder = name.rpartition("/")[0]
            for value in ElementTree.fromstring(data).iter("value"):
                assert f"{folder}/{folder.split('/')[-2]}-{value.text}.pom" in files
    for version in listed(files):
        proof = "maven-metadata.xml" if version.endswith("SNAPSHOT") else f"demo-{version}.pom"
        assert f"{DEMO}/{version}/{proof}" in files


async def publish_history(to, work):
    """Two builds of a snapshot, two releases out of order, and what must change nothing."""
    first = sample(work, SNAPSHOT, b"first", stamp(1))
    release = sample(work, "1.0.10", b"ten")
    second = sample(work, SNAPSHOT, b"second", stamp(2))
    for publication in (first, release, second, sample(work, "1.0.9", b"nine")):
        assert await publish_to(to, [publication]) == "published"
    assert await publish_to(to, [release]) == "already there"
    assert await publish_to(to, [second]) == "already there"
    assert await publish_to(to, [first]) == "skipped: a newer snapshot is there"
    with pytest.raises(PublishError, match="A release is never overwritten"):
        await publish_to(to, [sample(work, "1.0.10", b"changed")])
