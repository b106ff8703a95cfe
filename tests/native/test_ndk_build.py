"""The ndk-build recipe, with real make and clang under the tests' stand-in for ndk-build."""

import asyncio

import pytest

from agent.errors import BuildError
from agent.process.failures import diagnose
from agent.recipes import RECIPES
from agent.recipes.ndk_build import NdkBuildRecipe
from agent.recipes.request import NativeBuild
from agent.verify.elf import parse_elf
from tests.native.projects import (
    android_mk,
    libraries_of,
    log_of,
    module,
    project_of,
    strict_findings,
    symbols_of,
    use_recipe,
)
from tests.setup.test_check import problems
from tests.support.elf import defining, library
from tests.support.machine import need, sh
from tests.support.ndk import hosted_ndk

JNI = "lib/src/main/jni"
FULL = {
    "lib/build.gradle": "",
    "lib/include/in_module.h": "int prebuilt(void);",
    "java/Tiny.java": 'class Tiny { static { System.loadLibrary("tiny"); } native int answer(); }',
    f"{JNI}/Application.mk": "APP_ABI := all\nAPP_PLATFORM := android-30\nAPP_STL := c++_shared\n"
    "APP_CFLAGS := -DFROM_APPLICATION=1\nAPP_LDFLAGS := -Wl,--defsym=from_application=0\n",
    f"{JNI}/Android.mk": android_mk(
        module("pre", "PREBUILT_SHARED_LIBRARY", SRC_FILES="$(TARGET_ARCH_ABI)/libpre.so"),
        module("tool", "BUILD_EXECUTABLE", SRC_FILES="tool.c"),
        module(
            "tiny",
            SRC_FILES="tiny.c",
            C_INCLUDES="include",
            CFLAGS="$(OWN)",
            SHARED_LIBRARIES="pre",
        ),
    ),
    f"{JNI}/tool.c": "int main(void) { return 0; }",
    f"{JNI}/tiny.c": """#include "Tiny.h"
        #include "in_module.h"
        const char *file = __FILE__;
        jint Java_Tiny_answer(JNIEnv *env, jobject self) {
          return prebuilt() + FROM_APPLICATION + FROM_PARAMS;
        }""",
}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """One build of a module that has a little of everything."""
    prebuilt = {f"{JNI}/x86_64/libpre.so": library(defining("prebuilt"), soname="libpre.so")}
    keys = f'android_mk = "{JNI}/Android.mk"\njava = "java"\njni_headers = true'
    project = project_of("ndk-build", tmp_path_factory.mktemp("full"), FULL | prebuilt, keys)
    project.settings(build_params=["OWN=-DFROM_PARAMS=1"], android_min_sdk_version=25)
    return project, asyncio.run(project.run())


def test_it_ships_what_gradle_would(full):
    assert set(libraries_of(full[1])) == {"libtiny.so", "libpre.so", "libc++_shared.so"}


def test_a_program_that_is_left_out_is_named(full):
    assert "tool is not shipped" in log_of(*full)


def test_the_aar_passes_the_strict_gate(full):
    assert [each for each in strict_findings(full[1]) if "libtiny" in each] == []


def test_the_settings_decide_the_api_level_and_the_application_keeps_its_flags(full):
    tiny = parse_elf(libraries_of(full[1])["libtiny.so"])
    assert tiny.api == 24
    assert "from_application" in tiny.exports


def test_symbols_are_published_with_a_build_id_and_without_our_paths(full):
    project, run = full
    symbols = symbols_of(run, "libtiny.so")
    assert b".debug_info" in symbols
    assert b".note.gnu.build-id" in symbols
    assert bytes(project.state) not in symbols + libraries_of(run)["libtiny.so"]


def test_it_compiles_through_the_compiler_cache(full):
    stats = sh(need("ccache"), "-d", full[0].state / "ccache", "--print-stats")
    assert dict(line.split() for line in stats.splitlines())["cache_miss"] == "2"


async def test_an_incremental_build_equals_a_clean_one(tmp_path):
    flags = "-DNAME=$(shell cut -c4- $(LOCAL_PATH)/name.h)"
    files = {
        "jni/Android.mk": android_mk(module("tiny", SRC_FILES="a.c b.c", CFLAGS=flags)),
        "jni/a.c": '#include "name.h"\nconst char *file = __FILE__;',
        "jni/b.c": "int NAME;",
        "jni/name.h": "// first\n",
    }
    project = project_of("ndk-build", tmp_path, files)
    await project.run()
    project.commit({"jni/b.c": "int NAME = 2;"})
    log = log_of(project, await project.run())
    assert "<= b.c" in log
    assert "<= a.c" not in log
    project.commit({"jni/name.h": "// second\n"})
    incremental = libraries_of(await project.run())
    assert b"second" in incremental["libtiny.so"]
    assert incremental == libraries_of(await project.run(clean=True))


@pytest.mark.heavy
async def test_a_goal_another_application_mk_and_a_debug_build(tmp_path):
    modules = (module(name, SRC_FILES="a.c") for name in ("wanted", "other"))
    files = {"jni/Android.mk": android_mk(*modules), "jni/Application.mk": "$(error wrong one)"}
    files |= {"jni/a.c": "#ifndef NDEBUG\nint NAME;\n#endif", "own.mk": "APP_CFLAGS := -DNAME=own"}
    project = project_of("ndk-build", tmp_path, files, 'application_mk = "own.mk"')
    project.settings(build_params=["wanted"], config="Debug")
    libraries = libraries_of(await project.run())
    assert set(libraries) == {"libwanted.so"}
    assert "own" in parse_elf(libraries["libwanted.so"]).exports


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (module("a", SRC_FILES="gone.c"), "a file is missing"),
        (module("a", SRC_FILES="../tiny.c", SHARED_LIBRARIES="b"), "a module is not defined"),
        ("$(call import-module,prefab/b)", "an imported module was not found"),
        (module("a") * 2, "ndk-build refuses it: Android NDK: Trying to define local module"),
        ("nonsense", "make cannot read it"),
        (module("a", "BUILD_STATIC_LIBRARY", SRC_FILES="../tiny.c"), "builds no shared library"),
    ],
    ids=["source", "module", "import", "twice", "syntax", "static"],
)
async def test_a_mistake_is_named_and_not_retried(tmp_path, text, cause):
    run = await project_of("ndk-build", tmp_path, {"jni/Android.mk": android_mk(text)}).run()
    assert cause in run.error
    assert run.abis["x86_64"].attempts == 1


def test_a_warning_of_undefined_modules_does_not_hide_the_real_cause():
    output = "Module a depends on undefined modules: log\na.c:1:1: error: no\nmake: *** [a] Error 1"
    assert "does not compile" in str(diagnose(2, output, NdkBuildRecipe.failures))


@pytest.mark.parametrize(
    ("asked", "error"),
    [
        ({"params": ("NDK_APPLICATION_MK:=a.mk",)}, "see application_mk"),
        ({"abi": "linux-x64"}, "only for Android"),
        ({"ndk": None}, "needs an NDK"),
    ],
)
def test_what_cannot_work_is_refused_before_the_build(asked, error):
    build = NativeBuild(**{"abi": "x86_64", "ndk": hosted_ndk()} | asked, recipe=NdkBuildRecipe())
    with pytest.raises(BuildError, match=error):
        build.recipe.tools(build)


@pytest.mark.parametrize("recipe", ["cmake", "ndk-build", "cargo"])
def test_a_min_sdk_that_the_ndk_would_raise_is_an_error(recipe):
    build = NativeBuild(abi="x86", min_sdk=19, ndk=hosted_ndk(), recipe=RECIPES[recipe]())
    with pytest.raises(BuildError, match=r"API 21 and later, but android_min_sdk_version is 19"):
        build.recipe.tools(build)


async def test_check_says_so_too_but_not_of_64_bits(project):
    project.commit({"jni/Android.mk": ""})
    use_recipe(project, "ndk-build")
    assert await problems(project) == []
    project.settings(build_abis=["x86", "x86_64"], android_min_sdk_version=16)
    (problem,) = await problems(project)
    assert problem.startswith("failed toolchain: x86: NDK 27.0.0 builds for API 21 and later")
