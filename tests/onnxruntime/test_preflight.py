"""What fails before a build starts."""

import os
import sys
from functools import partial

import pytest
from click.testing import CliRunner

from agent.cli import cli
from agent.errors import ConfigError
from agent.recipes.onnxruntime import preflight, upstream
from agent.recipes.onnxruntime.params import Params
from agent.setup.check import check_all
from tests.onnxruntime.stand_in import AS_ROOT, PARAMS
from tests.support.machine import write

QNN = "--use_qnn=static_lib"


@pytest.fixture
def refusal(ort, monkeypatch):
    monkeypatch.chdir(ort.source)

    def refusal(*flags, **env):
        done = CliRunner().invoke(
            cli, ["package", *flags, str(ort.settings_file)], env=ort.env | env
        )
        assert done.exit_code == 2, done.output
        assert not ort.calls() and not ort.build_dir.exists()
        return done.stderr

    return refusal


def test_missing_folders(ort, refusal):
    gradle = "--packager=gradle"
    assert "No Android SDK is named, and Gradle needs one" in refusal(gradle, ANDROID_HOME="")
    assert f"SDK {ort.source}/nowhere does not" in refusal(gradle, "--android_sdk_path=nowhere")
    write(ort.source, {"java/src/main/android-telemetry/a": ""})
    assert "No Android SDK is named" in refusal(ANDROID_HOME="")
    assert "No Android NDK was found" in refusal(ANDROID_NDK_HOME="")
    assert "NDK /nowhere does not exist" in refusal("--android_ndk", "/nowhere")
    assert "has no build/cmake/android.toolchain.cmake" in refusal(ANDROID_NDK_HOME=str(ort.sdk))
    assert "name one with --source" in refusal("--source", str(ort.sdk))
    ort.settings(QNN)
    assert "QNN_HOME" in refusal(QNN_HOME="")
    assert "QNN SDK /nowhere does not exist" in refusal("--qnn_path=/nowhere")
    assert "sdk.yaml: No such file" in refusal(QNN_HOME=str(ort.sdk))


def test_bad_flags(refusal):
    assert "put it in build_params" in refusal(AS_ROOT)
    assert "--timeout: write seconds, or a string such as" in refusal("--timeout=soon")
    assert "did you mean PAGE-ALIGN" in refusal("--allow", "PAGE-ALING")
    assert "RELEASE_VERSION_SUFFIX gives" in refusal(RELEASE_VERSION_SUFFIX="/../x")
    assert "nowhere.config: No such file" in refusal("--include_ops_by_config=nowhere.config")


def test_another_python_must_run_and_have_flatbuffers(ort, refusal):
    bare = f'#!/bin/sh\nexec {sys.executable} -S "$@"'
    write(ort.root, {"python": bare, "ops": "ai.onnx;13;Add"})
    said = refusal("--include_ops_by_config=../ops", AAR_AGENT_PYTHON=f"{ort.root}/python")
    assert f"{ort.root}/python has no flatbuffers module" in said
    assert "/nowhere cannot be run" in refusal(AAR_AGENT_PYTHON="/nowhere")


def test_all_problems_are_told_at_once(ort, refusal, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    ort.settings(build_params=["--android", "--use_qnn", "--disable_ml_ops"])
    write(ort.source, {"ops.config": "# models\nai.onnx;13\nai.onnx.ml;1;ZipMap\n"})
    write(ort.root, {"jdk/bin/javac": "#!/bin/sh\necho javac 1.8.0_392 >&2\n"})

    lines = refusal("--include_ops_by_config=ops.config", JAVA_HOME=f"{ort.root}/jdk").splitlines()

    expected = [AS_ROOT, QNN, "is JDK 8, and this tree's Gradle build needs JDK 17"]
    expected += ["ops.config: line 2: ", "line 3: ZipMap is in ai.onnx.ml"]
    assert all(part in line for part, line in zip(expected, lines, strict=True)), lines


async def test_check_blames_no_parameters_of_a_variant_that_it_could_not_read(ort, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    for name, value in ort.env.items():
        monkeypatch.setenv(name, value)
    write(ort.root, {"settings/ops": "ai.onnx;14"})
    ort.settings(include_ops_by_config="ops")
    ort.configure()

    results = await check_all(ort.root / "agent.toml")

    (problem,) = (result.message for result in results if result.status.exit_code)
    assert "does not have three fields" in problem


async def test_an_older_tree_is_held_to_its_own_rules(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    write(tmp_path, {"jdk/bin/javac": "#!/bin/sh\n", "jdk/release": 'JAVA_VERSION="11.0.2"\n'})
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "jdk"))
    old = {upstream.BUILD_PY: "", "VERSION_NUMBER": "1.15.1"}
    write(tmp_path, old | {"java/build-android.gradle": "JavaVersion.VERSION_1_8"})
    choices = preflight.Choices("auto", upstream_build=True, sdk=None, reduced=False)
    check = partial(preflight.check_tree, tmp_path, choices=choices)
    await check(Params(["--use_qnn"]))

    write(tmp_path, {"tools/ci_build/build_args.py": '"static_lib" "--allow_running_as_root"'})
    with pytest.raises(ConfigError) as refused:
        await check(Params(["--use_qnn"]))
    assert len(refused.value.problems) == 2

    write(tmp_path, {"flags": f"--use_qnn static_lib\n{AS_ROOT}\n"})
    await check(Params.expanded([*PARAMS[:-1], "@flags"], tmp_path))


@pytest.mark.parametrize(
    "line", ["version: 2.45.0", 'version: "2.45.0"', "  version:'2.45.0.260326' # build\r"]
)
def test_the_qnn_version(tmp_path, line):
    write(tmp_path, {"sdk.yaml": f"qnn_backend_api_version: 2.3.0\n{line}\nversion: 9\n"})
    assert str(upstream.qnn_runtime(tmp_path)) == "com.qualcomm.qti:qnn-runtime:2.45.0"


def test_a_qnn_sdk_without_a_version(tmp_path):
    write(tmp_path, {"sdk.yaml": "version:\nproduct: QAIRT\n"})
    with pytest.raises(ConfigError, match="no line such as"):
        upstream.qnn_runtime(tmp_path)
