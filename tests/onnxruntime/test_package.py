"""The `package` command, on the stand-in tree."""

import os
import signal
from pathlib import Path

import pytest

from agent.model import ABIS
from tests.onnxruntime.checkout import aar_of, entries
from tests.support.machine import AGENT, sh, wait_for, write
from tests.support.project import git

CORE = "onnxruntime/core.c"
PUBLISHED = "aar_out/Release/com/microsoft/onnxruntime"
TELEMETRY = "java/src/main/android-telemetry/ai/onnxruntime/telemetry/HttpClient.java"


def core_with(ort, text):
    write(ort.source, {CORE: git(ort.source, "show", f"HEAD:{CORE}") + f"\n{text}\n"})


@pytest.mark.heavy
def test_builds_all_abis_at_once_and_forgets_a_removed_one(warm):
    ort = warm
    ort.settings(build_abis=list(ABIS))
    ort.hook("if point == 'compile': meet('all', 4)")
    core_with(ort, 'const char Edit[] = "not committed";')
    before = git(ort.source, "status", "--porcelain")

    aar = aar_of(ort.packaged("--jobs=8"))

    assert all(b"not committed" in aar[f"jni/{abi}/libonnxruntime.so"] for abi in ABIS)
    assert aar["headers/built_for.h"] == b"// armeabi-v7a\n"
    assert b"-keep,includedescriptorclasses class ai.onnxruntime.** { *; }" in aar["proguard.txt"]
    assert len({call["cwd"] for call in ort.calls()}) == 4
    assert all("--parallel=2" in call["argv"] for call in ort.calls())
    assert git(ort.source, "status", "--porcelain") == before
    assert not (ort.source / "java/build").exists() and not ort.calls("gradlew")
    kept = ort.build_dir / "intermediates"
    assert sh(kept / "executables/Release/x86/onnx_test_runner") == "onnx_test_runner x86"

    ort.settings(build_abis=["x86", "arm64-v8a"])
    run = ort.packaged()

    assert [status["cached"] for status in run["abis"].values()] == [True, True]
    assert {name.split("/")[1] for name in aar_of(run) if "jni/" in name} == {"x86", "arm64-v8a"}
    assert aar_of(run)["headers/built_for.h"] == b"// x86\n"
    for kind in ("jnilibs", "executables"):
        assert sorted(os.listdir(kept / kind / "Release")) == ["arm64-v8a", "x86"]
    assert entries(kept / "aar/Release/outputs/aar/onnxruntime-release.aar") == aar_of(run)


@pytest.mark.heavy
def test_the_build_folder_always_holds_what_was_packaged(warm):
    ort = warm
    link = ort.build_dir / "intermediates/jnilibs/Release/x86_64/libonnxruntime.so"

    def holds_the_edit():
        packaged = aar_of(ort.packaged())["jni/x86_64/libonnxruntime.so"]
        assert (b"an edit" in packaged) == (b"an edit" in link.read_bytes())
        return b"an edit" in packaged

    assert not holds_the_edit()
    core_with(ort, 'const char Edit[] = "an edit";')
    assert holds_the_edit()
    git(ort.source, "checkout", CORE)
    assert not holds_the_edit()
    link.resolve().unlink()
    assert not holds_the_edit()
    assert len(ort.calls()) == 4

    ort.packaged("--config", "Debug")
    assert link.exists() and ort.packaged()["abis"]["x86_64"]["cached"]
    assert not ort.packaged("--clean")["abis"]["x86_64"]["cached"]


@pytest.mark.heavy
def test_a_failed_abi_shows_its_log_and_gets_no_links(warm):
    ort = warm
    ort.settings(build_abis=["x86", "x86_64"])
    core_with(ort, "#ifdef __i386__\n#error not for x86\n#endif")

    output = ort.package(code=1).stdout

    assert "x86.1.log" in output and "because a source does not compile" in output
    assert os.listdir(ort.build_dir / "intermediates/jnilibs/Release") == ["x86_64"]
    assert not list(ort.build_dir.glob("aar_out/**/*.aar"))


@pytest.mark.heavy
def test_a_library_that_was_not_built_is_an_error(warm):
    warm.settings(build_params=["--android", "--skip_tests", "--allow_running_as_root"])
    run = warm.packaged(code=1)
    assert "left no libonnxruntime4j_jni.so" in run["error"]
    assert "--build_java is missing" in run["warnings"][0]
    assert not (warm.build_dir / "intermediates/jnilibs/Release").exists()


@pytest.mark.heavy
def test_an_ignored_file_is_named_and_in_place_builds_with_it(warm):
    ort = warm
    write(ort.source, {"extra.local": "--cmake_extra_defines=OPERATORS=local\n"})
    write(ort.add_submodule(), {"file.txt": "edited\n"})
    ort.settings("--cmake_extra_defines", "EXTRA=extra.local")

    absent, dirty = ort.packaged()["warnings"]

    assert "extra.local" in absent and "--in-place" in absent
    assert "submodule cmake/external/own has uncommitted changes" in dirty

    ort.forget_calls()
    ort.settings("@extra.local", build_abis=["x86", "x86_64"])
    ort.hook(
        "if point == 'configure': os.mkdir(CONTROL / 'busy')\n"
        "if point == 'done': os.rmdir(CONTROL / 'busy')"
    )
    run = ort.packaged("--in-place")

    assert b"local\0" in aar_of(run)["jni/x86/libonnxruntime.so"] and not run["warnings"]
    assert [call["cwd"] for call in ort.calls()] == [str(ort.source)] * 2
    assert (ort.source / "cmake/external/own/file.txt").read_text() == "edited\n"


@pytest.mark.heavy
def test_in_place_fetches_a_submodule_that_is_not_there(warm):
    module = warm.add_submodule()
    git(warm.source, "submodule", "deinit", "--all")
    warm.package("--in-place")
    assert (module / "file.txt").exists()


@pytest.mark.heavy
def test_takes_over_a_build_folder_from_the_script_at_any_time(warm):
    ort = warm
    ort.script()
    ort.package()
    folder = ort.build_dir / "intermediates/x86_64"
    sh("rm", "-r", folder)
    ort.script()
    assert ort.packaged()["abis"]["x86_64"]["attempts"] == 1
    assert f"={ort.source}/cmake\n" not in (folder / "Release/CMakeCache.txt").read_text()


@pytest.mark.heavy
def test_output_inside_the_source_is_no_input(ort):
    sh("rm", "-rf", ort.source / ".git")
    write(ort.source, {".gitignore": "build_*\n", "tools/ci_build/build_args.py": ""})
    assert "tools/ci_build/build_args.py" in ort.packaged("--build_dir=out")["warnings"][0]
    assert ort.packaged("--build_d", "out")["abis"]["x86_64"]["cached"]


@pytest.mark.heavy
def test_gradle_packages_a_tree_with_telemetry(warm):
    ort = warm
    write(ort.source, {TELEMETRY: "package ai.onnxruntime.telemetry; class HttpClient {}"})

    done = ort.package(env={"RELEASE_VERSION_SUFFIX": "-SNAPSHOT"})

    assert "packaging with Gradle, since this tree builds with telemetry" in done.stderr
    calls = ort.calls("gradlew")
    assert [call["argv"][-1] for call in calls] == ["clean", "build", "publish"]
    assert "-DreleaseVersionSuffix=" in calls[0]["argv"]
    (aar,) = ort.build_dir.glob(f"{PUBLISHED}/onnxruntime-android/*/*.aar")
    assert aar.parent.name == "1.24.0-SNAPSHOT"
    assert b"ai/onnxruntime/telemetry/HttpClient.class" in entries(aar)["classes.jar"]


@pytest.mark.heavy
def test_half_of_telemetry_is_never_shipped(warm):
    ort = warm
    write(ort.source, {"java/src/main/android-telemetry/AndroidManifest.xml": "<manifest/>"})
    core_with(ort, "void Java_ai_onnxruntime_telemetry_HttpClient_create(void) {}")
    assert "builds with telemetry" in ort.packaged("--packager=builtin", code=1)["error"]
    assert "left its Java half out" in ort.packaged(code=1)["error"]


@pytest.mark.heavy
@pytest.mark.parametrize("packager", ["builtin", "gradle"])
def test_the_gate_refuses_until_a_rule_is_allowed(warm, packager):
    flags = ("--packager", packager, "--upstream-build")  # which leaves the JNI library 4 KB pages
    assert "PAGE-ALIGN" in warm.packaged(*flags, code=1)["error"]
    assert not list(warm.build_dir.glob("aar_out/**/*.aar"))
    run = warm.packaged(*flags, "--allow", "PAGE-*")
    assert Path(run["artifact"]["path"]).is_file()


@pytest.mark.heavy
def test_paths_with_spaces_and_a_build_folder_behind_a_link(ort):
    source = ort.source.rename(ort.root / "onnx runtime")
    ort.source = ort.root
    (ort.root / "big disk").mkdir()
    (source / "out").symlink_to(ort.root / "big disk")
    for cached in (False, True):
        run = ort.packaged("--source", source, "--build_dir", source / "out")
        assert run["abis"]["x86_64"]["cached"] is cached
    assert run["artifact"]["path"].startswith(f"{source}/out/aar_out/Release/")


@pytest.mark.heavy
def test_an_interrupted_run_leaves_nothing_running(warm):
    ort = warm
    ort.hook("if point == 'compile': mark(f'pid-{os.getpid()}'); wait('never')")
    process = ort.start(*AGENT, "package", ort.settings_file)
    mark = wait_for(lambda: next(ort.control.glob("mark-pid-*"), None))
    process.send_signal(signal.SIGINT)
    assert "cancelled" in process.communicate()[0] and process.returncode == 1
    assert not Path("/proc", mark.name.rpartition("-")[2]).exists()


@pytest.mark.heavy
def test_an_ops_config_edited_during_the_build_does_not_reach_the_result(warm):
    ops = write(warm.root, {"ops.config": "ai.onnx;13;Add\n"}) / "ops.config"
    warm.hook(f"if first('edit'): Path('{ops}').write_text('ai.onnx;13;Mul')")
    run = warm.packaged("--include_ops_by_config", ops)
    assert run["abis"]["x86_64"]["attempts"] == 2
    expected = sh("sha1sum", input="ai.onnx;13;Add\n").split()[0]
    assert expected.encode() in aar_of(run)["jni/x86_64/libonnxruntime.so"]
