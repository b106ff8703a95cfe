"""The files that describe a publication: provenance, bill of materials, licences."""

import hashlib
import json
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import redact
from agent.config import project as keys
from agent.pipeline.licences import classifiers, licence_files
from agent.publish.facts import public_url, purl
from agent.setup.check import check_all
from agent.source.tree import EXECUTABLE, Listing
from tests.publish.samples import contents
from tests.support.machine import sh, write
from tests.support.project import Project, git, repository
from tests.trace.crashing import build_id_of, library_of

KEYS = """
java = "java"
repositories = ["maven"]
dependencies = ["org.example:direct:[1,2)"]
pom = { licenses = [{ name = "MIT & <more>", url = "https://example.org/a licence" }] }
"""
NEEDS = "<dependency><groupId>org.example</groupId><artifactId>indirect</artifactId>"


def checked_statement(document):
    """Parsed strictly by in-toto's own definitions of the statement and of SLSA's predicate."""
    from google.protobuf import json_format
    from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
    from in_toto_attestation.v1 import statement_pb2
    from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
    from in_toto_attestation.v1.statement import Statement

    Statement.copy_from_pb(json_format.Parse(document, statement_pb2.Statement())).validate()
    statement = json.loads(document)
    predicate = json_format.ParseDict(statement["predicate"], Provenance())
    for each in predicate.build_definition.resolved_dependencies:
        ResourceDescriptor.copy_from_pb(each).validate()
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"
    assert predicate.build_definition.build_type and predicate.run_details.builder.id
    return statement


def checked_bom(document):
    from cyclonedx.schema import SchemaVersion
    from cyclonedx.validation.json import JsonStrictValidator

    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(document.decode()) is None
    return json.loads(document)


def maven_repository(root):
    for name, needs in (
        ("direct", f"{NEEDS}<version>1.5</version></dependency>"),
        ("indirect", ""),
    ):
        own = f"<groupId>org.example</groupId><artifactId>{name}</artifactId><version>1.5</version>"
        versions = "<versioning><versions><version>1.5</version></versions></versioning>"
        pom = f"<project>{own}<dependencies>{needs}</dependencies></project>"
        metadata = {"maven-metadata.xml": f"<metadata>{versions}</metadata>"}
        folder = write(root / "org/example" / name, {f"1.5/{name}-1.5.pom": pom} | metadata)
        with zipfile.ZipFile(folder / f"1.5/{name}-1.5.jar", "w") as jar:
            jar.writestr("name", name)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


async def published(project, **options):
    run = await project.run(**options)
    assert run.state == "succeeded", run.error
    aar = Path(run.artifact.path)
    files = {name.removeprefix(aar.stem): data for name, data in contents(aar.parent).items()}
    return run, files


async def test_a_release_is_described_and_gives_nothing_private_away(tmp_path, monkeypatch):
    project = Project(tmp_path, files={"LICENSE.md": "MIT", "docs/credits": "Thanks"})
    (project.source / "NOTICE").symlink_to("docs/credits")
    (project.source / "COPYING").symlink_to(write(tmp_path, {"secret": "private"}) / "secret")
    (project.source / "PATENTS").symlink_to("../secret")
    commit = project.commit({})
    project.git("tag", "v1.0")
    project.settings(build_params=[f"-I{tmp_path}/include"])
    source = "ssh://deploy:private@example.org/tiny.git"
    project.configure('dependencies = ["org.example:other:2.0@aar"]', source=source)
    monkeypatch.setenv("GIT_SSH_COMMAND", f"git upload-pack {project.source} #")
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    run, files = await published(project, ref="v1.0")

    assert ElementTree.fromstring(files[".pom"]).findtext("{*}scm/{*}tag") == commit
    texts = {name: text for name, text in files.items() if name.endswith(".txt")}
    assert texts == {"-LICENSE.txt": b"MIT", "-NOTICE.txt": b"Thanks"}
    refused = [w.split()[0] for w in run.warnings if "is not published beside the AAR" in w]
    assert refused == ["COPYING", "PATENTS"]
    for name in (".pom", "-provenance.json", "-cyclonedx.json"):
        assert not re.search(f"private|deploy|{tmp_path.name}", files[name].decode())

    statement = checked_statement(files["-provenance.json"])
    endings = (".aar", ".pom", "-sources.jar", "-javadoc.jar", "-debug-symbols.zip")
    subjects = {each["name"]: each["digest"]["sha256"] for each in statement["subject"]}
    assert subjects == {f"tiny-1.0{ending}": sha256(files[ending]) for ending in endings}
    (origin,) = statement["predicate"]["buildDefinition"]["resolvedDependencies"]
    assert origin["uri"] == "git+ssh://example.org/tiny.git@refs/tags/v1.0"
    assert origin["digest"] == {"gitCommit": commit}

    bom, library = checked_bom(files["-cyclonedx.json"]), library_of(run, tmp_path)
    native, dependency = bom["components"]
    assert native["hashes"][0]["content"] == sha256(library.read_bytes())
    assert {"name": "aar-agent:build-id", "value": build_id_of(library)} in native["properties"]
    assert dependency["purl"] == "pkg:maven/org.example/other@2.0?type=aar"
    clang = {"type": "application", "name": "clang", "version": sh("clang", "-dumpversion")}
    assert clang in bom["formulation"][0]["components"]
    assert [tool["name"] for tool in bom["formulation"][0]["components"]] == ["LLD", "clang"]


@pytest.mark.heavy
async def test_resolved_dependencies_submodules_and_the_jdk_are_listed(tmp_path):
    project = Project(tmp_path, project=KEYS, files={"java/A.java": "class A {}"})
    maven_repository(tmp_path / "maven")
    project.git("submodule", "add", module := repository(tmp_path / "module", {"f": ""}), "lib")
    project.commit({})
    _, files = await published(project)
    bom = checked_bom(files["-cyclonedx.json"])
    listed = {each["purl"]: each["hashes"][0]["content"] for each in bom["components"][1:]}
    jars = {path.name.split("-")[0]: path for path in tmp_path.glob("maven/**/*.jar")}
    assert listed == {
        f"pkg:maven/org.example/{name}@1.5": sha256(jar.read_bytes()) for name, jar in jars.items()
    }
    assert bom["dependencies"][0]["dependsOn"][1:] == ["pkg:maven/org.example/direct@1.5"]
    assert "JDK" in [tool["name"] for tool in bom["formulation"][0]["components"]]
    definition = checked_statement(files["-provenance.json"])["predicate"]["buildDefinition"]
    _, submodule, *downloads = definition["resolvedDependencies"]
    assert submodule == {"name": "lib", "digest": {"gitCommit": git(module, "rev-parse", "HEAD")}}
    assert {each["uri"]: each["digest"]["sha256"] for each in downloads} == listed
    assert tmp_path.name not in json.dumps([bom, definition])


def test_which_files_are_licences():
    wanted = {
        "LICENSE": "LICENSE",
        "license.txt": "license-2",
        "LICENSE-APACHE-2.0.md": "LICENSE-APACHE-2-0",
        "COPYING.LESSER": "COPYING-LESSER",
        "LICENSE-THIRD-PARTY": "LICENSE-THIRD-PARTY",
        "LICENSES/GPL-3.0-or-later.txt": "LICENSES-GPL-3-0-or-later",
        "MIT-LICENSE": "MIT-LICENSE",
        "ThirdPartyNotices.txt": "ThirdPartyNotices",
        "LICENSES/CC0-1.0.txt": "LICENSES-CC0-1-0",
        "lib/NOTICE": "lib-NOTICE",
    }
    others = ["license.py", "licenses.gradle", "check-license", "vendor/LICENSE", "README"]
    others += ["license_key.txt", "LICENSE.KEY", "VUFORIA_LICENSE.txt", "licence-server-password"]
    others += ["license-check", "LICENSE-12345678", "LICENSES/vuforia.txt"]
    entries = dict.fromkeys([*others, *wanted], "100644") | {"NOTICE": EXECUTABLE}
    found = licence_files(Listing(entries), keys.Project.model_construct(module="lib"))
    assert classifiers(found) == wanted


@pytest.mark.heavy
async def test_license_files_replaces_the_default_and_check_names_them(tmp_path):
    project = Project(tmp_path, files={"LICENSE": "MIT", "legal/terms.txt": "Ours"})
    (project.source / "NOTICE").symlink_to("build.sh")
    project.commit({})

    async def texts_and_notes(setting):
        project.configure(setting)
        run = await project.run()
        aar, notes = Path(run.artifact.path), await check_all(project.config)
        texts = [path.read_text() for path in aar.parent.glob(f"{aar.stem}-*.txt")]
        return texts, [n.message.split(": ")[1] for n in notes if "licence files" in n.message]

    assert await texts_and_notes("") == (["MIT"], ["LICENSE, NOTICE"])
    listed = await texts_and_notes('license_files = ["legal/terms.txt"]')
    assert listed == (["Ours"], ["legal/terms.txt"])
    assert await texts_and_notes("license_files = []") == ([], [])
    project.configure('license_files = ["absent"]')
    assert "correct `license_files`" in (await project.run()).error


@given(st.sets(st.text("aA.-é /", max_size=4)))
def test_any_licence_gets_a_classifier_of_its_own(names):
    named = classifiers(names)
    assert len({each.lower() for each in named.values()}) == len(names)
    assert all(re.fullmatch(r"\w[\w-]*", each, re.ASCII) for each in named.values())


@pytest.mark.parametrize(
    ("source", "url"),
    [
        ("https://me:p%40ss@example.org:8443/a.git?token=t#t", "https://example.org:8443/a.git"),
        ("https://a-token@[::1]/a b", "https://[::1]/a%20b"),
        ("git@example.org:team/a.git", "ssh://example.org/team/a.git"),
        ("https://me:12/34@example.org/a.git", None),
        ("https://example.org/a-known-secret/a.git", None),
        ("file://localhost/home/me/a", None),
        ("/home/me/a:b", None),
    ],
)
def test_the_public_form_of_a_source(source, url):
    redact.register("a-known-secret")
    assert public_url(source) == url


@given(st.text("x:/@?#%[ ", max_size=6), st.sampled_from(["https://", "ssh://", ""]))
def test_no_password_gets_into_it(odd, scheme):
    assert "pass" not in (public_url(f"{scheme}me:pass{odd}pass@example.org/a.git") or "")


def test_package_urls():
    assert purl("g", "a", "1+2", type="jar", classifier="x") == "pkg:maven/g/a@1%2B2?classifier=x"
    assert purl("g", "a", "[1,2)") == "pkg:maven/g/a"
