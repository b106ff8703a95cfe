"""The recipe under an agent.toml."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from agent.model import host_target
from agent.plan.catalog import Catalog
from agent.plan.configuration import load_config
from agent.recipes.onnxruntime import gradle, invocation
from agent.recipes.onnxruntime.params import Params
from tests.support.machine import AGENT, need, reference, sh, write
from tests.support.project import commit, git

JAVA = "java/src/main/java/ai/onnxruntime/OnnxRuntime.java"
EXAMPLE = Path(__file__).parents[2] / "config/onnxruntime/agent.toml"


def variants_of(ort, project=""):
    ort.configure(project)
    return Catalog().load(load_config(ort.root / "agent.toml").projects[0])


def test_upstreams_settings_files_load(ort):
    shutil.copytree(reference("reference/ort-settings"), ort.root / "settings", dirs_exist_ok=True)
    found = variants_of(ort, 'qnn = "qnn"\n[project.pom]\nurl = "https://example.org"')
    assert not found.broken
    assert {name: variant.artifact for name, variant in found.valid.items()} == {
        "default": "onnxruntime-android",
        "full": "onnxruntime-android-full",
        "mobile-earliest": "onnxruntime-android-mobile-earliest",
        "mobile-historical": "onnxruntime-android-mobile-historical",
        "qnn": "onnxruntime-android-qnn-qnn",
        "training": "onnxruntime-training-android-training",
    }
    qnn = found.valid["qnn"]
    assert list(map(str, qnn.dependencies)) == ["com.qualcomm.qti:qnn-runtime:2.45.0"]
    assert (qnn.pom.name, qnn.pom.url) == ("onnxruntime-qnn", "https://example.org")


def test_under_pipx_the_build_gets_the_users_python(tmp_path, monkeypatch):
    write(tmp_path, {"bin/python3": "#!/bin/sh\n"})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert invocation.find_python() == Path(sys.executable)
    write(tmp_path, {"pipx_metadata.json": "{}"})
    assert invocation.find_python() == tmp_path / "bin/python3"


def test_the_example_loads():
    found = Catalog().load(load_config(EXAMPLE).projects[0])
    assert not found.broken and [v.warnings for v in found.valid.values()] == [(), ()]


def test_a_daemon_without_the_qnn_sdk_can_name_the_dependency(ort, monkeypatch):
    monkeypatch.delenv("QNN_HOME", raising=False)
    ort.settings("--use_qnn=static_lib")
    assert "QNN_HOME" in variants_of(ort).broken["default"]
    assert variants_of(ort, 'dependencies = "com.qualcomm.qti:qnn-runtime:2.1.0"').valid


@pytest.mark.parametrize(
    ("has_folder", "params", "needed"),
    [
        (False, [], False),
        (True, [], True),
        (True, ["--no_telemetry"], False),
        (True, ["--disable_exceptions"], False),
        (True, ["--cmake_extra_defines", "A=1", "onnxruntime_USE_TELEMETRY=OFF"], False),
        (False, ["--use_telemetry"], True),
    ],
)
def test_when_gradle_packages(has_folder, params, needed):
    assert gradle.is_needed("auto", Params(params), lambda _: has_folder) is needed


@pytest.mark.heavy
def test_what_makes_an_abi_build_again(ort):
    write(ort.root, {"settings/ops.config": "ai.onnx;13;Add"})
    ort.settings("--use_qnn=static_lib", include_ops_by_config="ops.config")
    ort.configure()

    def rebuilds(**env):
        (run,) = ort.built(env=env | {"DEPLOY_TOKEN": "not for builds"})
        assert run["artifact"]["coordinates"].endswith(":onnxruntime-android-qnn:1.24.0-SNAPSHOT")
        return not run["abis"]["x86_64"]["cached"]

    assert rebuilds()
    java = (ort.source / JAVA).read_text()
    commit(ort.source, {JAVA: f"// a comment\n{java}"})
    assert not rebuilds()
    commit(ort.source, {JAVA: java.replace("int version)", "int version) throws IOException")})
    assert not rebuilds()
    commit(
        ort.source,
        {JAVA: java.replace("private static native", "static final int N = 1; static native")},
    )
    assert rebuilds()
    write(ort.root, {"settings/ops.config": "ai.onnx;13;Mul"})
    assert rebuilds()
    write(ort.qnn, {"sdk.yaml": "version: 2.46.0"})
    assert rebuilds()
    assert rebuilds(ORT_BUILD_WITH_CACHE="1")
    assert not any("DEPLOY_TOKEN" in call["env"] for call in ort.calls())


@pytest.mark.heavy
def test_a_missing_ndk_fails_at_once_and_is_not_retried(ort):
    ort.configure('ndk = "nowhere"')
    (run,) = ort.built(code=1)
    assert "nowhere does not exist" in run["error"]
    assert run["abis"]["x86_64"]["attempts"] == 1 and not ort.calls()


@pytest.mark.heavy
def test_an_older_tree_has_one_java_root(ort):
    platform = "ai/onnxruntime/platform"
    git(ort.source, "mv", f"java/src/main/android/{platform}", f"java/src/main/java/{platform}")
    shutil.rmtree(ort.source / "java/src/main/android")
    (warning,) = ort.packaged()["warnings"]
    assert "has no java/src/main/android" in warning


def test_another_python_without_flatbuffers_fails_check_and_the_first_attempt(ort):
    bare = f'#!/bin/sh\nexec {sys.executable} -S "$@"'
    write(ort.root, {"settings/ops": "ai.onnx;13;Add", "python": bare})
    ort.settings(include_ops_by_config="ops")
    ort.configure()
    env = {"AAR_AGENT_PYTHON": str(ort.root / "python")}

    checked = ort.run(*AGENT, "check", "-c", ort.root / "agent.toml", env=env, code=1)
    (run,) = ort.built(env=env, code=1)

    assert "has no flatbuffers module" in checked.stdout
    assert "has no flatbuffers module" in run["error"]
    assert run["abis"]["x86_64"]["attempts"] == 1
    assert not ort.calls()


@pytest.mark.heavy
def test_gradle_gets_a_tags_suffix(ort):
    git(ort.source, "tag", "v1.24.0-rc.2")
    ort.configure('packager = "gradle"\ngroup = "org.example"')
    (run,) = ort.built("--ref", "v1.24.0-rc.2")
    assert run["artifact"]["coordinates"] == "org.example:onnxruntime-android:1.24.0-rc.2"
    assert "-DreleaseVersionSuffix=-rc.2" in ort.calls("gradlew")[0]["argv"]


@pytest.mark.heavy
def test_the_desktop_jar_runs_through_upstreams_own_loader(ort):
    host = host_target()
    other = "linux-aarch64" if host == "linux-x64" else "linux-x64"
    ort.settings("--use_nnapi", "--nnapi_min_api", "27", "--use_xnnpack")
    ort.configure(f'desktop = ["{host}", "{other}"]\nsmoke_class = "ai.onnxruntime.OnnxRuntime"')

    (run,) = ort.built()

    jar = run["desktop"]["path"]
    assert sh(need("java"), "-cp", jar, "ai.onnxruntime.OnnxRuntime") == "jvm 24"
    with zipfile.ZipFile(jar) as archive:
        natives = {name: archive.read(name) for name in archive.namelist() if name.endswith(".so")}
    assert set(natives) == {
        f"ai/onnxruntime/native/{target}/{name}"
        for target in (host, other)
        for name in ("libonnxruntime.so", "libonnxruntime4j_jni.so")
    }
    assert {library[18] for library in natives.values()} == {62, 183}  # ELF's e_machine
    desktop = [call["argv"] for call in ort.calls() if "--android" not in call["argv"]]
    assert len(desktop) == 2
    for argv in desktop:
        assert "--use_xnnpack" in argv and not {"--use_nnapi", "27", "--android_api=24"} & {*argv}
