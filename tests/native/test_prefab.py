"""Native builds against the prefab packages of dependencies."""

import asyncio
import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.recipes.prefab.package import Platform, Reader, Unreadable
from agent.recipes.prefab.scripts import scripts
from agent.verify.elf import parse_elf
from tests.native.projects import android_mk, libraries_of, log_of, module, use_recipe
from tests.support.elf import TRIPLES, library, manifest, zipped
from tests.support.machine import need, sh, write
from tests.support.project import Project

X86_64 = Platform("x86_64", 24, 27)
HEAD = "cmake_minimum_required(VERSION 3.22)\nset(CMAKE_C_COMPILER_FORCED ON)\nproject(user C)\n"


def built(name, folder="x86_64", file=None, content=b"", **about):
    about = {"abi": "x86_64", "api": 21, "ndk": 27, "stl": "none"} | about
    place = f"modules/{name}/libs/android.{folder}"
    return {f"{place}/abi.json": about, f"{place}/{file or f'lib{name}.so'}": content}


def aar(files, **about):
    package = {"schema_version": 2, "name": "kit", "dependencies": []} | about
    files = {"prefab.json": package} | files
    entries = {f"prefab/{n}": json.dumps(c) if isinstance(c, dict) else c for n, c in files.items()}
    return zipped({"AndroidManifest.xml": manifest(21), **entries})


def read(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return Reader(archive).package()


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """`tiny` is made by aar-agent. `Kit` has what else a package can, and depends on it."""
    root = tmp_path_factory.mktemp("packages")
    headers = {"include/tiny.h": "int answer(void);"}
    ours = Project(root, files=headers, project='prefab = true\nheaders = "include"')
    made = asyncio.run(ours.run())
    write(root, {"s.c": "int from_archive(void) { return 1; }"})
    sh(need("clang"), f"--target={TRIPLES['x86_64']}21", "-fPIC", "-c", "s.c", cwd=root)
    sh(need("ar"), "rcs", "s.a", "s.o", cwd=root)
    android = {"library_name": "libreal", "export_libraries": ["-llog", ":macros", "//tiny:tiny"]}
    kit = {
        **built("archive", file="libreal.a", content=(root / "s.a").read_bytes()),
        "modules/archive/module.json": {"export_libraries": ["-lwrong"], "android": android},
        "modules/archive/include/archive.h": "#error the ABI has its own headers",
        "modules/archive/libs/android.x86_64/include/archive.h": "int from_archive(void);",
        "modules/macros/include/macros.h": "#define NAME first_version",
        **built("modern", api=30),
        **built("cxx", stl="c++_shared", content=library(soname="libcxx.so")),
    }

    def with_kit(version, changes):
        about = {"schema_version": 1, "name": "Kit", "version": version, "dependencies": ["tiny"]}
        tiny = Path(made.artifact.path).read_bytes()
        return {"a:tiny:1": tiny, f"a:kit:{version}": aar(kit | changes, **about)}

    return with_kit


def depend(project, recipe, aars):
    """Puts the AARs, given by their coordinates, into a repository, and depends on them."""
    for coordinates, data in aars.items():
        group, artifact, version = coordinates.split(":")
        stem = f"{group.replace('.', '/')}/{artifact}/{version}/{artifact}-{version}"
        pom = f"""<project><modelVersion>4.0.0</modelVersion><packaging>aar</packaging>
            <groupId>{group}</groupId><artifactId>{artifact}</artifactId>
            <version>{version}</version></project>"""
        write(project.root / "repository", {f"{stem}.pom": pom, f"{stem}.aar": data})
    use_recipe(project, recipe, f'repositories = ["repository"]\ndependencies = {[*aars]}')


def user_of(recipe, name):
    """The build file of a library that links one module of Kit."""
    if recipe == "cmake":
        lists = "find_package(Kit 2.0 REQUIRED CONFIG)\nadd_library(user SHARED jni/user.c)\n"
        return {"CMakeLists.txt": f"{HEAD}{lists}target_link_libraries(user Kit::{name})"}
    user = module("user", SRC_FILES="user.c", STATIC_LIBRARIES=name)
    return {"jni/Android.mk": android_mk(user, "$(call import-module,prefab/Kit)")}


USER = """#include <archive.h>
#include <macros.h>
#include <tiny.h>
int NAME(void) { return answer() + from_archive(); }
"""


@pytest.mark.heavy
@pytest.mark.parametrize("recipe", ["cmake", "ndk-build"])
async def test_a_build_links_its_dependencies_and_ships_none_that_an_app_gets(
    tmp_path, packages, recipe
):
    project = Project(tmp_path, files=user_of(recipe, "archive") | {"jni/user.c": USER})
    depend(project, recipe, packages("2.1", {}))
    libraries = libraries_of(run := await project.run())
    assert set(libraries) == {"libuser.so"}
    assert run.findings == []  # the gate has seen libtiny.so in its own AAR
    user = parse_elf(libraries["libuser.so"])
    assert {"libtiny.so", "liblog.so"} <= set(user.needed)
    assert "first_version" in user.exports

    newer = {"modules/macros/include/macros.h": "#define NAME second_version"}
    depend(project, recipe, packages("2.2", newer))
    run = await project.run()
    assert b"second_version" in libraries_of(run)["libuser.so"]
    assert "because a dependency's prefab package changed" in log_of(project, run)

    project.commit(user_of(recipe, "cxx") | {"jni/user.c": "int user;"})
    error = (await project.run()).error
    assert "because it cannot use a dependency" in error
    assert "Kit::cxx does not fit: it needs the STL c++_shared" in error
    stl = "-DANDROID_STL" if recipe == "cmake" else "APP_STL"
    project.settings(build_params=[f"{stl}=c++_shared"])
    libraries = libraries_of(await project.run())
    assert "libcxx.so" in parse_elf(libraries["libuser.so"]).needed
    assert "libcxx.so" in libraries  # Kit has no jni/, so an app would not get it from there


async def test_a_package_that_is_unusable_but_unused_only_warns(tmp_path):
    files = {"jni/Android.mk": android_mk(module("user", SRC_FILES="user.c")), "jni/user.c": ""}
    project = Project(tmp_path, files=files)
    aars = {"a:new:1": aar({}, schema_version=3), "a:first:1": aar({}), "a:twin:1": aar({})}
    depend(project, "ndk-build", aars)
    run = await project.run()
    assert run.state == "succeeded", run.error
    first, second = run.warnings
    assert "a:new:1 cannot be used, because prefab/prefab.json is invalid" in first
    assert "a:twin:1 cannot be used, because an earlier dependency's is also named kit" in second


@pytest.mark.parametrize(
    ("about", "stl", "reason"),
    [
        ({"abi": "x86"}, "none", "it has no x86_64 library, only x86"),
        ({"api": 26}, "none", "it needs API 26"),
        ({"stl": "c++_shared"}, "c++_static", "it needs the STL c++_shared"),
        ({"stl": "c++_static"}, "c++_static", "it is a shared library with a static STL"),
        ({"stl": "gnustl_shared"}, "c++_shared", "it needs the STL gnustl_shared"),
        ({"stl": "c++_static", "static": True, "file": "libm.a"}, "none", "it needs libc++"),
    ],
)
def test_a_library_that_does_not_fit_says_why(about, stl, reason):
    (only,) = read(aar(built("m", **about))).modules
    assert only.choose(X86_64, stl).startswith(reason)


def test_a_static_library_takes_either_libcxx():
    (only,) = read(aar(built("m", stl="c++_shared", static=True, file="libm.a"))).modules
    assert only.choose(X86_64, "c++_static").is_static


def test_the_newest_api_that_fits_wins_and_then_the_nearest_ndk():
    files = built("m", "old") | built("m", "new", api=26)
    files |= built("m", "far", api=23, ndk=21) | built("m", "near", api=23, ndk=26)
    (only,) = read(aar(files)).modules
    assert only.choose(X86_64, "none").path == "modules/m/libs/android.near/libm.so"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (aar({}, schema_version=3), "prefab.json is invalid .schema_version"),
        (aar({}, name="../up"), "prefab.json is invalid .name"),
        (aar({"modules/m/module.json": {"export_libraries": ["$(shell x)"]}}), "export_libraries"),
        (aar({"modules/a b/include/x.h": ""}), "no build can name its folder 'a b'"),
        (aar(built("m", static=True)), "it lacks prefab/modules/m/libs/android.x86_64/libm.a"),
        (aar({"../../out": ""}), "it has a file named prefab/../../out"),
    ],
    ids=["schema", "name", "code", "space", "library", "escape"],
)
def test_a_package_that_cannot_be_read_says_why(data, reason):
    with pytest.raises(Unreadable, match=reason):
        read(data)


WORDS = st.text('aB1:/-.$"();#\\ \n', max_size=5)


@given(name=WORDS | st.just("m"), file=WORDS | st.none(), exports=st.lists(WORDS, max_size=2))
def test_no_text_of_a_package_becomes_code(name, file, exports):
    about = {"library_name": file, "export_libraries": exports}
    try:
        package = read(aar(built(name, file=f"{file}.so") | {f"modules/{name}/module.json": about}))
    except Unreadable:
        return
    words = [each for m in package.modules for each in (m.name, *m.exports, m.libraries[0].path)]
    assert not set("".join(words)) & set('$"();#\\\n')
    assert "prefab/kit/Android.mk" in scripts("kit", {"kit": package}, X86_64)
