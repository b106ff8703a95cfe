import json
import tomllib
import zipfile

import pytest

from agent.errors import UsageError
from agent.plan.catalog import Catalog
from agent.plan.configuration import load_config
from agent.setup.check import check_all
from agent.setup.scaffold import scaffold
from tests.onnxruntime.stand_in import StandIn
from tests.setup.trees import JAVA, PLAIN, STUDIO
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
    assert (project["java"], project["java_release"]) == (["lib/src/main/java"], 11)
    assert settings == {
        "build_abis": ["arm64-v8a"],
        "build_params": ["-DFAST=1", "-DANDROID_STL=none", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"],
        "android_min_sdk_version": 26,
    }
    coordinates, names = built(tmp_path)
    assert coordinates == "org.acme:checksum:0.9.0-SNAPSHOT"
    assert {"jni/arm64-v8a/libchecksum.so", "headers/adler.h"} <= set(names)


async def test_tests_examples_and_ignored_files_are_left_out(tmp_path):
    extra = {".gitignore": "out/\n", "out/gen/Made.java": "class Made {}", "VERSION": "4.0\r\n"}
    project, settings = await initialised(write(tmp_path, PLAIN | extra))
    assert (project["java"], project["namespace"]) == (["src/main/java"], "org.acme.checksum")
    assert (project["version_file"], project["jni_headers"]) == ("VERSION", True)
    assert settings["build_params"] == ["-DBUILD_SHARED_LIBS=ON", "-DCHECKSUM_BUILD_TESTS=OFF"]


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


async def test_what_will_not_be_built_is_said(tmp_path):
    tree = {name: text for name, text in STUDIO.items() if name.startswith("app/")}
    made = await scaffold(write(tmp_path, tree | {"app/src/main/java/Ui.kt": ""}))
    assert [note.split()[0] for note in made.guess.notes] == [
        "Kotlin",
        "app/src/main/java/org/acme/app/Main.java",
    ]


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
