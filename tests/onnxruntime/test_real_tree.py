"""The real tree, as far as CI has time for: its parser, its CMake files and its JNI sources."""

import json
import re
import sys
from pathlib import Path

import pytest
from pathspec import GitIgnoreSpec

from agent.recipes.onnxruntime import needs
from agent.recipes.onnxruntime.params import Params
from tests.conftest import ROOT
from tests.onnxruntime.real_tree import NINJA, SMALL, RealTree
from tests.onnxruntime.stand_in import AS_ROOT
from tests.support.machine import AGENT, reference, sh, write
from tests.support.project import commit, git

pytestmark = pytest.mark.heavy

ABIS = ("arm64-v8a", "x86_64")
UPSTREAMS = ("full", "training", "qnn", "mobile-historical", "mobile-earliest")
NOTHING_BUILT = "build.py succeeded, but left no libonnxruntime.so"
# Takes the place of the Python that runs build.py, and stops after parsing.
PARSER = """#!{python}
import json, os, runpy, sys
if sys.argv[1] != "-c":
    sys.argv.pop(0)
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    with open("{result}", "w") as result:
        json.dump(vars(runpy.run_path(sys.argv[0])["parse_arguments"]()), result, default=str)
"""


@pytest.fixture(scope="module")
def ort(tmp_path_factory):
    return RealTree(tmp_path_factory.mktemp("real"), ABIS)


def settings_named(name, ort):
    if name in UPSTREAMS:
        return reference(f"reference/ort-settings/{name}.json").read_text()
    if name != "init":
        return (ROOT / f"config/onnxruntime/settings/{name}.json").read_text()
    ort.run(*AGENT, "init", ort.source)
    text = (ort.source / "settings/default.json").read_text()
    git(ort.source, "clean", "-qfd")
    return text


@pytest.mark.parametrize("name", [*UPSTREAMS, "default", "small", "init"])
def test_upstreams_parser_takes_our_arguments(ort, name):
    words = json.loads(settings_named(name, ort))["build_params"]
    words = [f"{word}=static_lib" if word == "--use_qnn" else word for word in words]
    ort.settings(build_params=[*words, AS_ROOT], build_abis=["arm64-v8a"])
    result = ort.root / f"{name}.parsed"
    parser = PARSER.format(python=sys.executable, result=result)
    write(ort.root, {"parser": parser, "qnn/sdk.yaml": "version: 2.45.0"})
    env = {"AAR_AGENT_PYTHON": str(ort.root / "parser"), "QNN_HOME": str(ort.root / "qnn")}

    run = ort.packaged("--in-place", "--build_dir", ort.root / "parsed", env=env, code=1)

    assert NOTHING_BUILT in run["error"]
    parsed = json.loads(result.read_text())
    assert parsed["android_abi"] == "arm64-v8a"
    assert parsed["include_ops_by_config"] == str(ort.operators)
    assert Path(parsed["android_sdk_path"]).is_dir()
    defines = [word for words in parsed["cmake_extra_defines"] for word in words]
    assert any(word.startswith("CMAKE_PROJECT_onnxruntime_INCLUDE=") for word in defines)


def configure(ort):
    """With `--update` alone, build.py stops before it compiles."""
    ort.settings("--update", build_abis=list(ABIS))
    run = ort.packaged(code=1)
    for status in run["abis"].values():
        assert NOTHING_BUILT in status["error"]
    return run


@pytest.fixture(scope="module")
def configured(ort):
    return configure(ort)


@pytest.fixture(params=ABIS)
def folder(request, ort, configured):
    return ort.build_dir / "intermediates" / request.param / "MinSizeRel"


def commands_of(folder, target="all"):
    return sh(NINJA, "-C", folder, "-t", "commands", target)


def test_two_abis_configure_at_once_with_no_warning(configured):
    first, second = (step for step in configured["steps"] if step["abi"])
    assert second["started_at"] < first["finished_at"]
    assert configured["warnings"] == []


def test_no_command_is_gradle(folder):
    commands = commands_of(folder)
    assert "-o libonnxruntime4j_jni.so" in commands
    assert not re.search(r"[ /]gradlew?\s", commands)


def test_only_the_libraries_and_the_two_executables_are_linked(folder):
    outputs = re.findall(r" -o (\S+)", commands_of(folder))
    assert sorted(name for name in outputs if not name.endswith(".o")) == [
        "libonnxruntime.so",
        "libonnxruntime4j_jni.so",
        "onnx_test_runner",
        "onnxruntime_perf_test",
    ]


def test_the_jni_sources_compile_against_our_headers(ort, folder):
    commands = commands_of(folder, "onnxruntime4j_jni").splitlines()
    compiles = [line for line in commands if re.search(r" -c \S+/java/src/main/native/", line)]
    assert len(compiles) == len(list(ort.source.glob("java/src/main/native/*.c")))
    for command in compiles:
        sh("sh", "-c", command, cwd=folder, env={"CCACHE_DISABLE": "1"})
    assert not list(ort.build_dir.glob(".aar-agent/work/*/*/*/source/java/build"))


def test_the_build_uses_the_archives_that_we_fetch(folder):
    scripts = "".join(path.read_text() for path in folder.glob("_deps/*-subbuild/CMakeLists.txt"))
    unpacked = set(re.findall(r"/deps/(\w+)\.tar", scripts))
    assert unpacked == needs.archives(Params(SMALL), folder.parent.name)


def test_the_build_names_no_file_that_we_ignore(folder):
    named = commands_of(folder) + sh(NINJA, "-C", folder, "-t", "inputs", "all")
    paths = set(re.findall(r"/(?:arm64-v8a|x86_64)/source/([^\s\"]+)", named))
    assert "onnxruntime/core/common/status.cc" in paths
    paths -= {path for path in paths if path.endswith(".gradle")}  # the inputs of a no-op
    ignored = GitIgnoreSpec.from_lines(needs.unused_files(Params(SMALL)))
    assert list(ignored.match_files(paths)) == []


def test_another_commit_leaves_the_generated_files_and_the_commands_alone(ort, configured):
    def times():
        names = ("onnxruntime_config.h", "aar_agent_build_info.*", "op_reduction.generated/**/*.*")
        paths = (p for name in names for p in ort.build_dir.glob(f"intermediates/*/*/{name}"))
        return {path: path.stat().st_mtime_ns for path in paths}

    def commands():
        folders = [ort.build_dir / "intermediates" / abi / "MinSizeRel" for abi in ABIS]
        for folder in folders:
            sh(NINJA, "-C", folder, "build.ninja", env=ort.env)  # as each build begins
        return [set(commands_of(folder).splitlines()) for folder in folders]

    commands_before, before = commands(), times()
    assert {"onnxruntime_config.h", "cpu_execution_provider.cc"} <= {path.name for path in before}
    commit(ort.source, {"onnxruntime/core/common/notes.txt": ""})
    configure(ort)
    assert times() == before
    assert commands() == commands_before
