"""The same release again, from another machine or from aar-agent 0.1, at each kind of target."""

import json
import tempfile
from pathlib import Path

import pytest

from agent.cli.client import as_run
from agent.config.pom import Pom
from agent.errors import PublishError
from agent.files import file_digest
from agent.model import Coordinates
from agent.publish.cyclonedx import render_bom
from agent.publish.facts import Facts, SourceFacts, Tool
from agent.publish.folder import FolderRepository
from agent.publish.layout import File, Publication, PublishResult
from agent.publish.parameter_names import adds_only_parameter_names
from agent.publish.pom import render_pom
from agent.publish.provenance import render_provenance
from agent.publish.targets import publish_to
from tests.daemon.test_upgrade import RELEASES, program_of
from tests.publish.amazon import KEYS, Amazon
from tests.publish.samples import DEMO, assert_sound, contents, target
from tests.publish.standins import LOGIN, Nexus, Plain, serving
from tests.publish.test_central import is_signed, signing  # noqa: F401
from tests.support.elf import zipped
from tests.support.machine import need, sh, write
from tests.support.project import Project
from tests.trace.crashing import PARAMS, RESOLVED, SOURCE, added_lines, crash, with_desktop

RELEASE = Coordinates("com.example", "demo", "1.0")
EQUIVALENT = PublishResult.EQUIVALENT.value
STEM = f"{DEMO}/1.0/demo-1.0"
JAVA = """package org.example;
import java.util.*;
public class A<T> implements Comparable<A<T>> {
  public static final long BIG = 1L << 40;
  public enum Kind { ONE, TWO }
  public interface Listener { void heard(@Deprecated String what, double level); }
  public class Inner { Inner(int depth) {} }
  public int compareTo(A<T> other) { return 0; }
  public Runnable later(List<T> items, Kind kind) throws Exception {
    try { return () -> System.out.println("some " + items + kind); }
    catch (IllegalStateException error) { return new Runnable() { public void run() {} }; }
  }
}
"""
KEYS_OF_0_1 = """java = "java"
loader = true
proguard = ["rules.pro"]
desktop = ["linux-x64"]
[[project.publish]]
url = "shared"
"""


def release(work, *, commit="a" * 40, jdk="17", dwarf=b"dwarf", aar=b"the AAR"):
    """Without a commit, as aar-agent 0.1 made it."""
    made = {
        ".aar": aar,
        "sources.jar": b"the sources",
        "debug-symbols.zip": zipped({"x86/liba.so" + ("" if commit else ".debug"): dwarf}),
        ".pom": render_pom(RELEASE, "aar", Pom(), [], commit),
    }
    folder = write(tempfile.mkdtemp(dir=work), made)
    if commit:
        facts = Facts(
            coordinates=RELEASE,
            source=SourceFacts(url=None, ref="refs/tags/v1.0", commit=commit, submodules={}),
            files={name: file_digest(folder / name) for name in made},
            tools=(Tool("JDK", jdk),),
            parameters={},
            purl="p",
            licenses={},
            libraries=(),
            dependencies=(),
        )
        made |= {"provenance.json": render_provenance(facts), "cyclonedx.json": render_bom(facts)}
        write(folder, made := made | {"LICENSE.txt": b"<html>Yours."})
    names = ((name, *name.split(".")) for name in made)
    files = (File(folder / n, ext, kind or None, file_digest(folder / n)) for n, kind, ext in names)
    return Publication(RELEASE, tuple(files))


class Place:
    """A target, and what it holds."""

    def __init__(self, url, keys, server=None):
        self.url, self.keys, self.server = url, keys, server

    async def take(self, publication, **keys):
        return await publish_to(target(self.url, **self.keys | keys), [publication])

    @property
    def files(self):
        return dict(self.server.files) if self.server else contents(self.url)

    def lose(self, *endings):
        for name in (name for name in self.files if any(e in name for e in endings)):
            self.server.files.pop(name) if self.server else (self.url / name).unlink()


@pytest.fixture(params=["folder", "http", "s3"])
async def place(request, tmp_path):
    if request.param == "folder":
        yield Place(tmp_path / "repository", {})
        return
    server = Plain() if request.param == "http" else Amazon()
    async with serving(server.handle) as server.url:
        in_bucket = "s3://maven", {"endpoint": server.url, **KEYS}
        yield Place(*((server.url, LOGIN) if request.param == "http" else in_bucket), server)


@pytest.mark.parametrize(
    ("first", "again"),
    [({}, {"jdk": "21"}), ({"commit": None}, {}), ({}, {"commit": None})],
    ids=["other tools", "after an upgrade", "an earlier copy"],
)
async def test_the_same_release_changes_nothing(place, tmp_path, first, again):
    assert await place.take(release(tmp_path, **first)) == "published"
    before = place.files
    assert await place.take(release(tmp_path, **again)) == "already there"
    with pytest.raises(PublishError, match=r"different content \(demo-1.0-debug-symbols.zip\)"):
        await place.take(release(tmp_path, **again, dwarf=b"other"))
    assert place.files == before


async def test_another_commit_is_another_release(place, tmp_path):
    await place.take(release(tmp_path))
    with pytest.raises(PublishError, match=r"demo-1.0.pom names the commit aaaaaaaaaa"):
        await place.take(release(tmp_path, commit="b" * 40))
    place.lose(".pom")  # as if the upload had been cut off
    with pytest.raises(PublishError, match=r"different content \(demo-1.0-provenance.json\)"):
        await place.take(release(tmp_path, commit="b" * 40))


@pytest.mark.parametrize("lost", [(".asc", "cyclonedx"), ()], ids=["unsigned", "signed"])
async def test_a_cut_off_upload_gets_our_description(place, tmp_path, signing, lost):  # noqa: F811
    await place.take(release(tmp_path), **signing)
    place.lose(".pom", "maven-metadata", *lost, *(["provenance.json.sha"] if place.server else []))
    assert await place.take(release(tmp_path, jdk="21"), **signing) == "published"
    assert_sound(place.files)
    assert b"JDK 21" in place.files[f"{STEM}-provenance.json"]
    for ending in ("-provenance.json", "-cyclonedx.json"):
        assert is_signed(signing, place.files, STEM + ending)


async def test_or_keeps_its_own_where_nothing_is_replaced(tmp_path, signing):  # noqa: F811
    async with serving((server := Nexus()).handle) as url:
        place = Place(url, LOGIN | signing, server)
        await place.take(release(tmp_path))
        place.lose(".pom", "maven-metadata", ".asc", "cyclonedx", "provenance.json.")
        assert await place.take(release(tmp_path, jdk="21")) == (
            "published; demo-1.0-provenance.json stays as an earlier, cut-off upload left it, "
            "without a signature"
        )
    assert_sound(place.files)
    assert b"JDK 17" in place.files[f"{STEM}-provenance.json"]
    assert f"{STEM}-provenance.json.asc" not in place.files


def with_rules(generated, own="-keep class Own"):
    return zipped({"proguard.txt": f"{generated} class a.* {{ *; }}\n\n{own}\n".encode()})


async def test_an_aar_may_differ_only_in_what_is_generated(place, tmp_path):
    await place.take(release(tmp_path, commit=None, aar=with_rules("-keep")))
    before, rule = place.files, "-keep,includedescriptorclasses"
    assert await place.take(release(tmp_path, aar=with_rules(rule))) == EQUIVALENT
    with pytest.raises(PublishError, match=r"\(demo-1.0.aar\).* Not every release of 0.1"):
        await place.take(release(tmp_path, aar=with_rules(rule, own=f"{rule} class Own")))
    assert place.files == before


@pytest.mark.heavy
def test_a_class_may_differ_only_in_the_names_of_parameters(tmp_path):
    def compiled(*flags, source=JAVA):
        write(tmp_path, {"A.java": source})
        sh(need("javac"), "-g", *flags, "-d", ".", "A.java", cwd=tmp_path)
        return (tmp_path / "org/example/A.class").read_bytes()

    earlier, later = compiled(), compiled("-parameters")
    assert adds_only_parameter_names(earlier, later)
    assert not adds_only_parameter_names(earlier, later[:-40])
    for edit in (("return 0", "return 1"), ("some", "more"), ("<< 40", "<< 41")):
        edited = compiled("-parameters", source=JAVA.replace(*edit))
        assert not adds_only_parameter_names(earlier, edited)


async def test_descriptions_are_signed_but_never_someone_elses(tmp_path, signing):  # noqa: F811
    place = Place(tmp_path / "repository", {})
    await place.take(release(tmp_path))
    place.lose("cyclonedx")
    await place.take(release(tmp_path, jdk="21"), **signing)
    for ending in ("-cyclonedx.json", "-LICENSE.txt"):
        assert is_signed(signing, place.files, STEM + ending)
    assert f"{STEM}-provenance.json.asc" not in place.files


async def test_the_embedded_repository_hands_on_what_it_holds(tmp_path):
    repository = FolderRepository(tmp_path / "embedded")
    earlier = await repository.publish(release(tmp_path, commit=None))
    again = await repository.publish(release(tmp_path))
    assert again == earlier
    assert [file.sha256 for file in again.files] == [file.sha256 for file in earlier.files]


async def test_but_not_what_has_changed_there(tmp_path):
    repository = FolderRepository(tmp_path / "embedded")
    await repository.publish(release(tmp_path))
    stored = repository.root / f"{STEM}-provenance.json"
    stored.write_text(stored.read_text().replace("JDK 17", "JDK 18"))
    with pytest.raises(PublishError, match="different content"):
        await repository.publish(release(tmp_path))


@pytest.mark.heavy
@pytest.mark.parametrize("earlier", RELEASES)
def test_a_release_by_the_real_earlier_code(earlier, tmp_path):
    need("javac")
    files = {"tiny.c": SOURCE, "LICENSE": "MIT", "java/A.java": JAVA, "rules.pro": "-keep class B"}
    project = with_desktop(Project(tmp_path / "project", files=files, project=KEYS_OF_0_1))
    project.settings(build_params=PARAMS)
    project.git("tag", "v1.0")
    program = program_of(earlier, tmp_path)
    (old,) = json.loads(sh(*program, "build", "-c", project.config, "--json", "--ref", "v1.0"))
    held = contents(project.root / "shared"), contents(project.state / "maven")

    def build_again(outcome):
        (run,) = project.build("--ref", "v1.0")
        assert run["targets"][0]["detail"] == outcome
        assert contents(project.root / "shared") == held[0]
        for artifact in (run["artifact"], run["desktop"]):
            assert artifact["sha256"] == file_digest(Path(artifact["path"]))

    build_again("already there")
    assert contents(project.state / "maven") == held[1]
    crashed = crash(as_run(old), tmp_path / "phone")
    assert (
        json.loads(project.cli("trace", "--json", crashed.library).stdout)["commit"]
        == old["commit"]
    )
    (project.state / "agent.db").unlink()
    assert "not recorded" in project.cli("trace", crashed.build_id).stdout
    assert added_lines(project.cli("symbolize", input=crashed.tombstone()).stdout) == RESOLVED
    on_desktop = crash(as_run(old), tmp_path / "desktop", desktop=True).tombstone()
    assert "0.1 published none" in project.cli("symbolize", input=on_desktop).stderr
    sh("rm", "-rf", project.state)
    build_again(EQUIVALENT)
