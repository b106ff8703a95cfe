import json
import re
import tomllib
import zipfile

import pytest

from agent.errors import UsageError
from agent.plan.catalog import Catalog
from agent.plan.configuration import load_config
from agent.setup.check import check_all
from agent.setup.scaffold import scaffold
from tests.onnxruntime.stand_in import StandIn
from tests.setup.trees import CARGO, FULL, JAVA, NDK_BUILD, PLAIN, STUDIO
from tests.support.machine import agent, need, write
from tests.support.project import commit, git, repository


async def initialised(folder):
    """The project table and the settings, once both have been seen to load."""
    await scaffold(folder)
    (project,) = load_config(folder / "agent.toml").projects
    assert Catalog().load(project).select()
    table = tomllib.loads((folder / "agent.toml").read_text())["project"][0]
    return table, json.loads((project.settings / "default.json").read_text())


def built(folder, **options):
    done = agent("build", "--json", cwd=folder, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    artifact = json.loads(done.stdout)[0]["artifact"]
    with zipfile.ZipFile(artifact["path"]) as aar:
        return artifact["coordinates"], aar.namelist()


def test_a_new_user_goes_from_init_to_an_aar(tmp_path):
    need("javac")
    folder = repository(tmp_path / "my library", PLAIN)
    assert "aar-agent check\n" in agent("init", cwd=folder).stdout
    with (folder / "agent.toml").open("a") as config:
        config.write('[server]\nlisten = "127.0.0.1:0"\n')
    checked = agent("check", cwd=folder)
    assert checked.returncode == 0, checked.stdout
    assert "Ready to build; mind the warnings." in checked.stdout  # of zig, for want of an NDK
    assert not (folder / ".aar-agent").exists()

    coordinates, names = built(folder)
    assert coordinates == "org.acme:checksum:2.3.1-SNAPSHOT"
    assert sum(name.endswith("/libchecksum.so") for name in names) == 4
    assert "headers/adler.h" in names
    assert git(folder, "status", "--porcelain").split() == ["??", "agent.toml", "??", "settings/"]


async def test_an_android_studio_library_builds_before_its_first_commit(tmp_path):
    need("javac")
    git(write(tmp_path, STUDIO), "init", "-q")
    project, settings = await initialised(tmp_path)
    assert (project["trigger"], project["cmake_dir"]) == ("save", "lib/src/main/cpp")
    assert project["module"] == "lib"
    assert project["java_release"] == 11
    assert settings == {
        "build_abis": ["arm64-v8a"],
        "build_params": ["-DFAST=1", "-DANDROID_STL=none", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"],
        "android_min_sdk_version": 26,
    }
    coordinates, names = built(tmp_path)
    assert coordinates == "org.acme:lib:0.9.0-SNAPSHOT"
    assert "jni/arm64-v8a/libchecksum.so" in names


async def test_tests_examples_and_ignored_files_are_left_out(tmp_path):
    extra = {".gitignore": "out/\n", "out/gen/Made.java": "class Made {}", "VERSION": "4.0\r\n"}
    project, settings = await initialised(write(tmp_path, PLAIN | extra))
    assert (project["java"], project["namespace"]) == (["src/main/java"], "org.acme.checksum")
    assert (project["version_file"], project["jni_headers"]) == ("VERSION", True)
    assert settings["build_params"] == ["-DBUILD_SHARED_LIBS=ON", "-DCHECKSUM_BUILD_TESTS=OFF"]


async def test_a_shared_library_further_down_does_not_make_the_top_one_shared(tmp_path):
    tree = {
        "CMakeLists.txt": "project(sum)\nadd_library(sum ${sources})",
        "apps/tester/CMakeLists.txt": "add_library(tester SHARED tester.c)",
    }
    _, settings = await initialised(write(tmp_path, tree))
    assert settings["build_params"] == ["-DBUILD_SHARED_LIBS=ON"]


async def test_a_folder_of_a_larger_repository_builds_that_repositorys_commits(tmp_path):
    repository(tmp_path, {f"libs/$um/{name}": text for name, text in PLAIN.items()})
    await scaffold(tmp_path / "libs/$um")
    (project,) = load_config(tmp_path / "libs/$um/agent.toml").projects
    assert (project.folder, project.trigger, project.cmake_dir) == (tmp_path, "commit", "libs/$um")
    assert project.java == ("libs/$um/src/main/java",)


async def test_work_that_the_main_branch_lacks_is_built_as_saved(tmp_path):
    git(repository(tmp_path, {"README": ""}), "switch", "-qc", "android")
    commit(tmp_path, PLAIN)
    assert (await initialised(tmp_path))[0]["trigger"] == "save"


async def test_every_key_of_the_fast_way_is_read_from_the_library_and_not_its_app(tmp_path):
    project, settings = await initialised(write(tmp_path, FULL))
    assert project == {
        "name": "sum-android",
        "source": ".",
        "trigger": "save",
        "tags": ["v*"],
        "settings": "settings",
        "recipe": "cmake",
        "module": "lib",
        "cmake_dir": "lib",
        "cmake_targets": ["checksum"],
        "group": "org.acme",
        "artifact": "sum-android",
        "version": "1.4.0",
        "namespace": "org.acme.checksum",
        "java": ["lib/src/main/java", "shared"],
        "compile_sdk": 35,
        "kotlin_options": ["-Xjvm-default=all"],
        "dependencies": [
            "com.squareup.okio:okio:3.9.0",
            {
                "group": "org.acme",
                "artifact": "annotations",
                "version": "1.0",
                "scope": "provided",
                "exclusions": ["*:old"],
            },
        ],
        "repositories": ["./m2"],
        "jars": ["lib/libs/extra.jar"],
        "proguard": ["lib/consumer-rules.pro"],
        "keep": "jni",
        "build_config": {
            "VERSION": "{version}",
            "FAST": True,
            "LIMIT": {"type": "long", "value": "5L"},
        },
        "exclude_libraries": ["libother.so"],
        "prefab": True,
        "prefab_name": "lib",
        "prefab_modules": {"checksum": "lib/include"},
        "pom": {"name": "The $$um", "licenses": [{"name": "MIT"}]},
    }
    assert settings == {
        "build_abis": ["arm64-v8a", "x86_64"],
        "build_params": ["-DFAST=1", "-DCMAKE_CXX_FLAGS=-std=c++17 -O2"],
        "android_min_sdk_version": 21,
        "android_target_sdk_version": 35,
    }
    assert "UNSURE" not in (tmp_path / "agent.toml").read_text()


def test_what_is_unsure_is_marked_printed_and_listed(tmp_path):
    done = agent("init", "--json", write(tmp_path, PLAIN))
    assert done.returncode == 0
    unsure = ["group", "artifact", "namespace", "android_min_sdk_version"]
    assert json.loads(done.stdout) == {"unsure": unsure}
    assert re.findall(r"unsure of `(\w+)`", done.stderr) == unsure
    assert re.findall(r"# UNSURE (\w+)", (tmp_path / "agent.toml").read_text()) == unsure


async def test_a_module_with_flavours_is_left_to_gradle_which_is_said(tmp_path):
    flavours = """android { flavorDimensions += listOf("size", "api")
        productFlavors.create("new") { dimension = "api" }
        productFlavors.create("full") { dimension = "size" }
    }"""
    tree = FULL | {"lib/build.gradle.kts": FULL["lib/build.gradle.kts"] + flavours}
    project, settings = await initialised(write(tmp_path, tree))
    assert project["recipe"] == "gradle"
    assert project["gradle_variant"] == "fullNewRelease"
    assert "proguard" not in project
    assert settings["build_params"] == []
    text = (tmp_path / "agent.toml").read_text()
    assert "# Gradle builds it, since the module has product flavours." in text


async def test_a_second_library_makes_the_choice_unsure(tmp_path):
    twin = {f"twin{name[3:]}": text for name, text in STUDIO.items() if name.startswith("lib/")}
    tree = STUDIO | twin | {"settings.gradle.kts": 'include("lib", "twin")'}
    assert "twin" in (await scaffold(write(tmp_path, tree))).guess.unsure["module"]


async def test_an_app_is_taken_only_for_want_of_a_library(tmp_path):
    tree = {name: text for name, text in STUDIO.items() if name.startswith("app/")}
    assert (await scaffold(write(tmp_path, tree))).guess.unsure["module"] == "it is an app"


async def test_a_modules_own_folder_is_read_with_the_build_above_it(tmp_path):
    project, _ = await initialised(repository(tmp_path, FULL) / "lib")
    assert project["source"] == ".."
    assert project["module"] == "lib"
    assert project["group"] == "org.acme"
    assert project["repositories"] == ["./../m2"]


async def test_a_version_that_the_script_reads_from_a_file_follows_that_file(tmp_path):
    script = STUDIO["lib/build.gradle.kts"].replace('"0.9.0"', 'file("v").readText().trim()')
    tree = STUDIO | {"lib/build.gradle.kts": script, "lib/v": "3.1\n"}
    assert (await initialised(write(tmp_path, tree)))[0]["version_file"] == "lib/v"


async def test_an_android_mk_outside_gradle_takes_the_place_of_its_committed_libraries(tmp_path):
    tree = {f"src/main/{name}": text for name, text in NDK_BUILD.items()} | {
        "build.gradle": "apply plugin: 'com.android.library'",
        "src/main/jniLibs/x86/libsum.so": "",
    }
    project, settings = await initialised(write(tmp_path, tree))
    assert project["android_mk"] == "src/main/jni/Android.mk"
    assert project["jni_libs"] == []
    assert project["not_from_module"] == ["src/main/jniLibs"]
    assert settings["build_abis"] == ["arm64-v8a", "x86"]


async def test_a_plain_android_mk_is_built_for_its_applications_level(tmp_path):
    project, settings = await initialised(write(tmp_path, NDK_BUILD))
    assert project["recipe"] == "ndk-build"
    assert settings["android_min_sdk_version"] == 23


async def test_of_a_cargo_workspace_the_cdylib_is_built(tmp_path):
    project, _ = await initialised(write(tmp_path, CARGO))
    assert project["recipe"] == "cargo"
    assert project["cargo_dir"] == "ffi"
    assert project["version"] == "0.4.0"


@pytest.mark.parametrize(
    "files",
    [
        {"CMakeLists.txt": ""},
        {"CMakeLists.txt": b"project(${NAME} VERSION ${V}) \xff", "A.java": "class A {}"},
        {"jni/CMakeLists.txt": "project(_)", "VERSION": "see git", "é/A.java": "package é;"},
        {"CMakeLists.txt": "", "a/A.java": "package a;", "elsewhere/Adler.java": JAVA},
    ],
)
async def test_an_odd_tree_still_gets_a_valid_configuration(tmp_path, files):
    project, _ = await initialised(write(tmp_path / 'Ünï "${x}"', files))
    assert project["version"] == "0.1.0"


@pytest.mark.parametrize(
    ("glob", "inside"), [("*.c", False), ('"${PROJECT_SOURCE_DIR}/*.c"', False), ("src/*.c", True)]
)
async def test_the_state_folder_keeps_out_of_a_recursive_glob(tmp_path, glob, inside):
    folder = write(tmp_path / "lib", {"CMakeLists.txt": f"file(GLOB_RECURSE SOURCES {glob})"})
    state = load_config((await scaffold(folder)).config).state_dir
    assert state.parent == (folder if inside else tmp_path)


async def test_nothing_is_overwritten(tmp_path):
    mine = '{"build_params": ["-DMINE=1"]}'
    write(tmp_path, PLAIN | {"settings/default.json": mine})
    assert (await scaffold(tmp_path)).written == [tmp_path / "agent.toml"]
    write(tmp_path, {"agent.toml": "# mine"})
    with pytest.raises(UsageError, match="exists, and stays as it is"):
        await scaffold(tmp_path)
    assert (tmp_path / "settings/default.json").read_text() == mine
    assert (tmp_path / "agent.toml").read_text() == "# mine"


async def test_a_settings_folder_with_another_purpose_is_left_alone(tmp_path):
    project, _ = await initialised(write(tmp_path, PLAIN | {"settings/theme.json": "{}"}))
    assert project["settings"] == "aar-settings"
    assert [path.name for path in (tmp_path / "settings").iterdir()] == ["theme.json"]


def test_an_unknown_tree_is_refused_with_the_way_on(tmp_path):
    done = agent("init", write(tmp_path, {"Makefile": ""}))
    assert done.returncode == 2
    assert 'command = ["./build.sh"]' in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["Makefile"]


@pytest.mark.heavy
async def test_an_onnxruntime_tree_checks_and_builds(tmp_path, monkeypatch):
    ort = StandIn(tmp_path)
    project, settings = await initialised(ort.source)
    assert (project["recipe"], project["trigger"]) == ("onnxruntime", "commit")
    results = await check_all(ort.source / "agent.toml")
    assert any("No Android NDK was found" in result.message for result in results)

    env = ort.env | {"ANDROID_HOME": ""}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    results = await check_all(ort.source / "agent.toml")
    assert [r for r in results if r.status.exit_code and r.check != "listen"] == []
    write(ort.source, {"settings/default.json": json.dumps(settings | {"build_abis": ["x86"]})})
    coordinates, names = built(ort.source)
    assert coordinates.startswith("com.microsoft.onnxruntime:onnxruntime-android:")
    assert "jni/x86/libonnxruntime4j_jni.so" in names


BESIDE = {
    "lib/build.gradle": "apply plugin: 'com.android.library'",
    "lib/src/main/java/a/b/A.java": 'package a.b; class A { { System.loadLibrary("sum"); } }',
    "other/jni/Android.mk": "LOCAL_MODULE := sum\nLOCAL_MODULE := uses_sum",
    "sum/jni/Android.mk": "LOCAL_MODULE := sum",
}


async def test_a_native_build_beside_the_module_is_known_by_the_library_that_it_loads(tmp_path):
    table, _ = await initialised(write(tmp_path, BESIDE))
    assert table["android_mk"] == "sum/jni/Android.mk"


def test_init_says_that_the_fast_way_ships_no_typedefs(tmp_path):
    write(tmp_path, BESIDE | {"lib/src/main/java/a/b/Mode.java": "@IntDef({1}) @interface Mode {}"})
    assert "annotations.zip" in agent("init", cwd=tmp_path).stdout
