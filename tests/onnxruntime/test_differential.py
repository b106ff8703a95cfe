"""Upstream's script and `package`, on the same tree: arguments, environment and outputs."""

import io
import itertools
import json
import os
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from agent.cli.package import CONFIGS
from agent.verify.elf import read_elf
from tests.onnxruntime.stand_in import AS_ROOT
from tests.support.machine import reference, sh, write

FILES = ("full", "training", "qnn", "mobile-historical", "mobile-earliest")
FEATURES = ("qnn", "training", "ops", "suffix")
OUR_VARIABLES = {"AAR_AGENT_OWNER", "CMAKE_BUILD_PARALLEL_LEVEL", "PWD"}
OUR_VARIABLES |= {"CMAKE_C_COMPILER_LAUNCHER", "CMAKE_CXX_COMPILER_LAUNCHER"}
HOOK = ("CMAKE_PROJECT_onnxruntime_INCLUDE", "AAR_JNI_HEADERS", "AAR_TARGETS", "AAR_NAME_COMMIT")
HOOK += ("AAR_USER_INCLUDE",)


def matrix():
    """Every file once, while the configs and the sets of features take turns.

    AAR_TEST_WHOLE_MATRIX=1 runs all 320 combinations.
    """
    sets = [s for n in range(len(FEATURES) + 1) for s in itertools.combinations(FEATURES, n)]
    pairs = list(itertools.product(FILES, CONFIGS))
    whole = os.environ.get("AAR_TEST_WHOLE_MATRIX")
    few = zip(zip(FILES, itertools.cycle(CONFIGS)), sets[2::3], strict=True)
    cases = itertools.product(pairs, sets) if whole else few
    for (file, config), features in cases:
        name = "-".join((file, config, *features))
        yield pytest.param(file, config, features, id=name, marks=pytest.mark.heavy)
    yield pytest.param("qnn", "MinSizeRel", FEATURES, id="quick")


def prepare(ort, file, config, features):
    """Write the settings, and return the flags and the environment of both commands."""
    settings = json.loads(reference(f"reference/ort-settings/{file}.json").read_text())
    params = [param for param in settings["build_params"] if param != "--use_qnn"]
    if file == "qnn" or "qnn" in features:
        params += ["--use_qnn", "static_lib"]
    if file != "training" and "training" in features:
        params.append("--enable_training_apis")
    ort.settings(**settings | {"build_params": [*params, AS_ROOT]})
    (ort.root / "sdk-link").symlink_to(ort.sdk)
    flags = ["--config", config, "--android_sdk_path", "../sdk-link"]
    if "ops" in features:
        write(ort.root, {"ops.config": "ai.onnx;13;Add,Mul\n"})
        flags.append("--include_ops_by_config=../ops.config")
    env = {"ORG_GRADLE_PROJECT_PROXY_PASSWORD": "for the build"}
    return flags, env | ({"RELEASE_VERSION_SUFFIX": "-rc.1"} if "suffix" in features else {})


def files_of(folder):
    paths = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path for path in paths}


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if name[-1] != "/"}


def facts_of(xml):
    """Every element's path, text and attributes, in any order."""

    def walk(element, above):
        path = f"{above}/{element.tag.rpartition('}')[2]}"
        attributes = {k: v for k, v in element.items() if "schemaLocation" not in k}
        if path not in ("/project/description", "/project/scm/tag"):
            yield path, (element.text or "").strip(), sorted(attributes.items())
        for child in element:
            yield from walk(child, path)

    return sorted(walk(ElementTree.fromstring(xml), ""))


def sections_of(library, scratch, *names):
    (scratch / "lib.so").write_bytes(library)
    sh("llvm-objcopy", "-Obinary", *(f"-j{name}" for name in names), "lib.so", "code", cwd=scratch)
    return (scratch / "code").read_bytes()


def content_of(library, scratch):
    """What it needs, its symbols and its strings, less the SONAME and the commit's id."""
    text = b"\0".join(sections_of(library, scratch, name) for name in (".rodata", ".dynstr"))
    strings = set(re.sub(rb"git-branch=\w+, git-commit-id=\w+, ", b"", text).split(b"\0"))
    ours = {b"libonnxruntime4j_jni.so", b"aar_agent_build_info"}
    return read_elf(scratch / "lib.so").needed, strings - ours


def compare_calls(theirs, ours):
    def by_abi(calls):
        return {arg: call for call in calls for arg in call["argv"] if "--android_abi=" in arg}

    assert len(ours) == len(theirs) and by_abi(ours).keys() == by_abi(theirs).keys()
    for abi, expected in by_abi(theirs).items():
        call = by_abi(ours)[abi]
        jobs = f"--parallel={call['env']['CMAKE_BUILD_PARALLEL_LEVEL']}"
        upstream = [jobs if arg == "--parallel" else arg for arg in expected["argv"][1:]]
        words, hook = call["argv"][1 : -len(HOOK)], call["argv"][-len(HOOK) :]
        assert words == [*upstream, "--skip_submodule_sync"]
        assert [word.split("=")[:2] for word in hook] == [
            ["--cmake_extra_defines", n] for n in HOOK
        ]
        assert call["python"] == expected["python"]
        assert call["argv"][0] == f"{call['cwd']}/tools/ci_build/build.py"
        compare_environments(expected, call)


def compare_environments(expected, call):
    differing = {name for name, _ in call["env"].items() ^ expected["env"].items()}
    assert {name for name in differing if "CCACHE_" not in name} <= OUR_VARIABLES


def compare_repositories(theirs, ours, scratch):
    theirs, ours = files_of(theirs), files_of(ours)
    further = (".md5", ".sha1", ".sha256", ".sha512", "-debug-symbols.zip")
    further += ("-provenance.json", "-cyclonedx.json", "-LICENSE.txt", "-ThirdPartyNotices.txt")
    assert {name for name in ours if not name.endswith(further)} == theirs.keys()

    def pair(ending):
        (name,) = (name for name in theirs if name.endswith(ending))
        return theirs[name].read_bytes(), ours[name].read_bytes()

    assert facts_of(pair(".pom")[0]) == facts_of(pair(".pom")[1])
    expected, sources = map(unzipped, pair("-sources.jar"))
    assert {n: text for n, text in sources.items() if not n.startswith("META-INF/")} == expected
    assert any("ai/onnxruntime/OnnxRuntime." in name for name in unzipped(pair("-javadoc.jar")[1]))
    expected, aar = map(unzipped, pair(".aar"))
    assert aar.keys() - {"proguard.txt"} == expected.keys()
    assert facts_of(aar["AndroidManifest.xml"]) == facts_of(expected["AndroidManifest.xml"])
    assert unzipped(aar["classes.jar"]).keys() == unzipped(expected["classes.jar"]).keys()
    for name in expected:
        if name.startswith("headers/"):
            assert aar[name] == expected[name]
        elif name.startswith("jni/"):
            assert content_of(aar[name], scratch) == content_of(expected[name], scratch)


def compare_intermediates(theirs, ours, config):
    for kind in ("jnilibs", "executables", f"aar/{config}/outputs"):
        expected, found = files_of(theirs / kind), files_of(ours / kind)
        assert found.keys() == expected.keys() and found
        for name, path in found.items():
            assert path.exists() and path.is_symlink() == expected[name].is_symlink()
            assert not path.is_symlink() or path.readlink() == expected[name].readlink()


@pytest.mark.parametrize(("file", "config", "features"), list(matrix()))
@pytest.mark.heavy
def test_package_does_what_the_script_does(warm, file, config, features):
    ort, theirs = warm, warm.root / "theirs"
    flags, env = prepare(ort, file, config, features)
    ort.script(*flags, env=env)
    expected = ort.calls()
    ort.forget_calls()
    theirs.mkdir()
    for name in ("intermediates", "aar_out"):
        (ort.build_dir / name).rename(theirs / name)

    ort.package(*flags, env=env)

    compare_calls(expected, ort.calls())
    compare_repositories(theirs / "aar_out", ort.build_dir / "aar_out", ort.root)
    compare_intermediates(theirs / "intermediates", ort.build_dir / "intermediates", config)


@pytest.mark.heavy
@pytest.mark.parametrize("features", [(), FEATURES])
def test_gradle_gets_the_scripts_commands(ort, features):
    def commands(calls):
        folders = ("-DjniLibsDir", "-DbuildDir", "-DheadersDir", "-DpublishDir")
        for call in calls:
            assert call["argv"][0] == f"{call['cwd']}/gradlew" and Path(call["cwd"]).name == "java"
            yield [a.partition("=")[0] if a.startswith(folders) else a for a in call["argv"][1:]]

    flags, env = prepare(ort, "mobile-historical", "Release", features)
    ort.script(*flags, "--build_dir=../theirs", env=env)
    packaging = ort.calls("gradlew")[-3:]  # the others are those inside each ABI's build
    expected, first = list(commands(packaging)), packaging[0]
    ort.forget_calls()

    ort.package(*flags, "--packager=gradle", env=env)

    assert list(commands(ort.calls("gradlew"))) == expected
    compare_environments(first, ort.calls("gradlew")[0])
    compare_repositories(ort.root / "theirs/aar_out", ort.build_dir / "aar_out", ort.root)
