"""What the CMake hook changes in a build, and when it steps aside."""

import pytest

from agent.verify.elf import parse_elf
from tests.onnxruntime.checkout import aar_of
from tests.onnxruntime.stand_in import AS_ROOT, WRAPPER_JAR
from tests.support.machine import AGENT, write
from tests.support.project import commit, git

NO_SDK = {"ANDROID_HOME": ""}
JAVA = "java/src/main/java/ai/onnxruntime/OnnxRuntime.java"
JAVA_CMAKE = "cmake/onnxruntime_java.cmake"
CORE = "onnxruntime/core.c"
C_API = "onnxruntime/core/session/onnxruntime_c_api.cc"
SHIPPED = ["aar_agent_build_info.c", "core.c", "jni.c", "onnxruntime_c_api.cc"]


def edited(ort, name, old, new):
    text = (ort.source / name).read_text()
    assert old in text
    return commit(ort.source, {name: text.replace(old, new)})


def appended(ort, name, line):
    return commit(ort.source, {name: f"{(ort.source / name).read_text()}\n{line}\n"})


def build_info(run):
    core = aar_of(run)["jni/x86_64/libonnxruntime.so"]
    (info,) = (text for text in core.split(b"\0") if b"ORT Build Info" in text)
    return info[info.index(b"ORT Build Info") :].decode()


def info_naming(commit_id):
    return f"ORT Build Info: git-branch=HEAD, git-commit-id={commit_id[:7]}, build type=Release"


def test_a_build_needs_no_gradle_and_no_sdk_and_compiles_only_what_ships(warm):
    ort = warm
    (ort.source / WRAPPER_JAR).unlink()

    run = ort.packaged(env=NO_SDK)

    assert run["warnings"] == []
    assert run["findings"] == []
    assert ort.calls("gradlew") == []
    assert ort.compiled(run) == SHIPPED
    jni = parse_elf(aar_of(run)["jni/x86_64/libonnxruntime4j_jni.so"])
    assert jni.soname == "libonnxruntime4j_jni.so"
    assert list(ort.build_dir.glob(".aar-agent/ccache/*/*/*"))


@pytest.mark.heavy
def test_a_commit_compiles_only_what_it_changes(ort):
    write(ort.root, {"settings/ops": "ai.onnx;13;Add"})
    ort.settings(include_ops_by_config="ops")
    ort.configure()

    def compiled():
        (run,) = ort.built(env=NO_SDK)
        return "nothing" if run["abis"]["x86_64"]["cached"] else ort.compiled(run)

    assert compiled() == sorted([*SHIPPED, "kernels.c"])
    assert not list(ort.root.glob("state/work/*/*/*/build/Release/onnx_test_runner"))
    appended(ort, CORE, "int more;")
    assert compiled() == ["core.c"]
    commit(ort.source, {"docs/a.md": "", "csharp/A.cs": "", "onnxruntime/python/a.cc": ""})
    appended(ort, JAVA, "// A comment.")
    assert compiled() == "nothing"
    edited(ort, JAVA, "private static native", "static final int N = 1; static native")
    assert compiled() == ["jni.c"]
    write(ort.root, {"settings/ops": "ai.onnx;13;Mul"})
    assert compiled() == ["kernels.c"]


@pytest.mark.heavy
def test_only_a_tag_or_a_clean_build_names_its_commit(ort):
    ort.configure()
    git(ort.source, "tag", "v1.24.0")
    anonymous = "ORT Build Info: build type=Release"

    (release,) = ort.built("--ref=v1.24.0")
    assert build_info(release) == info_naming(release["commit"])

    head = commit(ort.source, {"docs/a.md": ""})
    (snapshot,) = ort.built()
    assert build_info(snapshot) == anonymous
    assert ort.compiled(snapshot) == ["aar_agent_build_info.c"]

    (clean,) = ort.built("--clean")
    assert build_info(clean) == info_naming(head)
    assert "emptying the build folder, because this is a clean build" in ort.log(clean)


@pytest.mark.heavy
def test_a_clean_build_replaces_the_result_that_later_commits_would_reuse(ort):
    write(ort.root, {"outside.h": 'const char Outside[] = "old";'})
    appended(ort, CORE, f'#include "{ort.root}/outside.h"')
    ort.configure()
    ort.built()
    write(ort.root, {"outside.h": 'const char Outside[] = "renewed";'})
    ort.built("--clean")
    appended(ort, JAVA, "// A comment.")
    assert b"renewed" in aar_of(ort.built()[0])["jni/x86_64/libonnxruntime.so"]


@pytest.mark.heavy
def test_without_the_hook_no_library_names_an_earlier_commit(ort):
    ort.configure('upstream_build = true\nallow = "PAGE-*"')
    ort.built()
    head = appended(ort, JAVA, "// A comment.")
    assert build_info(ort.built()[0]) == info_naming(head)


@pytest.mark.heavy
def test_the_compiler_cache_can_be_turned_off_in_a_used_folder(warm):
    ort = warm
    ort.packaged()
    run = ort.packaged("--no-compiler-cache")
    assert "because the compiler cache changed" in ort.log(run)
    assert "ccache" not in (ort.build_dir / "intermediates/x86_64/Release/build.ninja").read_text()


@pytest.mark.heavy
def test_packaging_with_gradle_warns_of_the_wrapper_before_it_compiles(ort):
    git(ort.source, "rm", "-q", WRAPPER_JAR)
    commit(ort.source, {})
    ort.configure('packager = "gradle"')
    (run,) = ort.built(code=1)
    assert f"{WRAPPER_JAR} is missing" in ort.log(run).partition("build.py")[0]


@pytest.mark.heavy
def test_package_names_a_tagged_commit_unless_it_is_edited(warm):
    ort = warm
    git(ort.source, "tag", "-am", "A release", "v1.24.0")
    git(ort.source, "checkout", "-q", "v1.24.0")
    assert build_info(ort.packaged()) == info_naming(git(ort.source, "rev-parse", "HEAD"))
    write(ort.source, {"docs/a.md": ""})
    assert "git-commit-id" not in build_info(ort.packaged())


@pytest.mark.heavy
def test_a_tree_that_uses_the_build_info_otherwise_gets_the_commit_in_its_header(warm):
    ort = warm
    edited(ort, C_API, "return ORT_BUILD_INFO;", 'return ORT_BUILD_INFO "";')
    ort.packaged()
    head = commit(ort.source, {"unread": ""})
    assert ort.compiled(ort.packaged()) == []
    assert build_info(ort.packaged("--clean")) == info_naming(head)


@pytest.mark.heavy
def test_public_headers_follow_the_commit_although_nothing_is_linked(warm):
    ort = warm
    commit(ort.source, {"include/changed.h": "// 1", "include/removed.h": ""})
    ort.packaged()
    commit(ort.source, {"include/changed.h": "// 2"})
    assert aar_of(ort.packaged())["headers/changed.h"] == b"// 2"
    (ort.source / "include/removed.h").unlink()
    assert "headers/removed.h" not in aar_of(ort.packaged())


@pytest.mark.heavy
def test_the_users_own_target_and_include_stand(warm):
    ort = warm
    write(ort.root, {"own.cmake": 'set(OPERATORS "from their file")'})
    own = f"--cmake_extra_defines=CMAKE_PROJECT_onnxruntime_INCLUDE={ort.root}/own.cmake"
    ort.settings("--target=all", own)

    run = ort.packaged(env=NO_SDK)

    assert "test_main.c" in ort.compiled(run)
    assert b"from their file" in aar_of(run)["jni/x86_64/libonnxruntime.so"]


@pytest.mark.heavy
def test_the_users_tests_are_built_and_get_their_gradle(warm):
    ort = warm
    ort.settings(
        build_params=["--android", "--build_java", "--update", "--build", "--test", AS_ROOT]
    )

    run = ort.packaged()

    assert "test_main.c" in ort.compiled(run)
    assert [call["argv"][-1] for call in ort.calls("gradlew")] == ["jar", "assembleDebug"]
    assert "the tests need it" in run["warnings"][0]


def with_java_elsewhere(ort):
    source = "package ai.onnxruntime; class More { static final int N = 1; native void f(); }"
    commit(ort.source, {"java/src/main/more/More.java": source})
    appended(ort, "java/src/main/native/jni.c", '#include "ai_onnxruntime_More.h"')


UNEXPECTED = {
    "declares no project": lambda ort: edited(
        ort, "cmake/CMakeLists.txt", "(onnxruntime C", "(x C"
    ),
    "does not call Gradle in the way": lambda ort: edited(
        ort, JAVA_CMAKE, "${GRADLE_EXECUTABLE} clean", "${ROOT}/java/gradlew clean"
    ),
    "include ai_onnxruntime_More.h": with_java_elsewhere,
}


@pytest.mark.heavy
@pytest.mark.parametrize("reason", UNEXPECTED)
def test_an_unexpected_tree_is_built_in_upstreams_way(warm, reason):
    ort = warm
    UNEXPECTED[reason](ort)

    run = ort.packaged("--allow=PAGE-*")

    (warning,) = run["warnings"]
    assert warning.startswith("Each ABI's build runs Gradle, in upstream's way")
    assert reason in warning
    assert [call["argv"][-1] for call in ort.calls("gradlew")] == ["jar", "assembleDebug"]


@pytest.mark.heavy
def test_java_that_only_gradle_can_compile_is_left_to_it(ort):
    commit(ort.source, {"java/src/main/more/Base.java": "package ai.onnxruntime; class Base {}"})
    edited(ort, JAVA, "class OnnxRuntime", "class OnnxRuntime extends Base")
    (warning,) = ort.packaged("--packager=gradle")["warnings"]
    assert "which aar-agent's javac did not generate" in warning


def test_upstreams_way_warns_of_what_it_lacks_before_it_compiles(ort):
    git(ort.source, "rm", "-q", WRAPPER_JAR)
    commit(ort.source, {})
    ort.configure("upstream_build = true")

    checked = ort.run(*AGENT, "check", "-c", ort.root / "agent.toml", env=NO_SDK).stdout
    (run,) = ort.built(env=NO_SDK, code=1)

    before_the_build = ort.log(run).partition("build.py")[0]
    for lack in ("No Android SDK is named", f"{WRAPPER_JAR} is missing"):
        assert lack in checked
        assert lack in before_the_build
        assert lack in " ".join(run["warnings"])
    assert "a Java class is missing" in run["error"]
    assert run["abis"]["x86_64"]["attempts"] == 1
    assert not any("AAR_" in word for word in ort.calls()[0]["argv"])
