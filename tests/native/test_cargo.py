"""The cargo recipe, with real cargo, which stays offline, and the tests' NDK."""

import asyncio
import os

import pytest

from agent.errors import TransientBuildError
from agent.process.failures import diagnose
from agent.recipes.cargo import CargoRecipe
from agent.recipes.request import NativeBuild
from agent.verify.elf import parse_elf
from tests.native.projects import libraries_of, log_of, project_of, strict_findings, symbols_of
from tests.setup.test_check import problems
from tests.support.machine import TOOLS, need, write

PACKAGE = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
CDYLIB = '[lib]\ncrate-type = ["cdylib", "rlib"]\n'
WORKSPACE = {
    "rust/Cargo.toml": """[workspace]
        members = ["tiny-jni", "helper"]
        default-members = ["tiny-jni"]
        resolver = "2"
        [profile.release]
        strip = true
        [profile.checked]
        inherits = "release"
        debug-assertions = true""",
    "rust/.cargo/config.toml": """[build]
        rustflags = ["--cfg", "own_flag"]
        [source.crates-io]
        replace-with = "vendored"
        [source.vendored]
        directory = "vendor" """,
    "rust/vendor/theirs/Cargo.toml": PACKAGE.format("theirs"),
    "rust/vendor/theirs/.cargo-checksum.json": '{"files": {}}',
    "rust/vendor/theirs/src/lib.rs": "pub fn one() -> i32 { 1 }",
    "rust/helper/Cargo.toml": PACKAGE.format("helper") + CDYLIB,
    "rust/helper/src/lib.rs": "pub fn two() -> i32 { 2 }",
    "rust/tiny-jni/Cargo.toml": PACKAGE.format("tiny-jni")
    + CDYLIB
    + '[dependencies]\ntheirs = "1"\nhelper = { path = "../helper" }',
    # It finds its tools as the cc crate does, and like many it does not declare what it reads.
    "rust/tiny-jni/build.rs": """use std::{env::var, process::Command};
        fn main() {
            let (target, out) = (var("TARGET").unwrap(), var("OUT_DIR").unwrap());
            let run = |tool: &str, args: &[&str]| {
                let program = var(format!("{tool}_{}", target.replace('-', "_"))).unwrap();
                assert!(Command::new(program).args(args).status().unwrap().success());
            };
            let object = format!("{out}/part.o");
            run("CC", &[&format!("--target={target}"), "-fPIC", "-c", "part.c", "-o", &object]);
            run("AR", &["crsD", &format!("{out}/libpart.a"), &object]);
            println!("cargo:rerun-if-env-changed=CC");
            println!("cargo:rustc-link-search={out}\\ncargo:rustc-link-lib=static=part");
        }""",
    "rust/tiny-jni/part.c": """_Static_assert(__ANDROID_API__ == 26, "");
        const char *part(void) { return "first part"; }""",
    "rust/tiny-jni/src/lib.rs": """extern "C" { fn part() -> *const u8; }
        #[no_mangle] pub extern "C" fn text() -> *const u8 { unsafe { part() } }
        #[no_mangle] pub extern "C" fn sum() -> i32 { theirs::one() + helper::two() }
        #[cfg(own_flag)] #[no_mangle] pub extern "C" fn with_own_flag() {}
        #[cfg(debug_assertions)] #[no_mangle] pub extern "C" fn with_assertions() {}""",
}
SETTINGS = {"build_abis": ["arm64-v8a"], "android_min_sdk_version": 26}
LIBRARY = "libtiny_jni.so"


@pytest.fixture(scope="module")
def rust(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = os.path.dirname(need(str(TOOLS / "rust/bin/cargo")))
        patch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
        patch.setenv("CARGO_HOME", str(tmp_path_factory.mktemp("cargo")))
        patch.setenv("CARGO_NET_OFFLINE", "true")
        yield


def workspace(root, files=None, keys="", **settings):
    project = project_of("cargo", root, WORKSPACE | (files or {}), f'cargo_dir = "rust"\n{keys}')
    project.settings(**SETTINGS | settings)
    return project


@pytest.fixture(scope="module")
def built(rust, tmp_path_factory):
    project = workspace(tmp_path_factory.mktemp("workspace"))
    return project, asyncio.run(project.run())


@pytest.mark.heavy
class TestWithRealCargo:
    def test_the_cdylib_of_a_workspace_passes_the_strict_gate(self, built):
        assert set(libraries_of(built[1])) == {LIBRARY}
        assert strict_findings(built[1]) == []

    def test_it_is_a_release_build_for_the_api_level_with_the_projects_flags(self, built):
        library = parse_elf(libraries_of(built[1])[LIBRARY])
        assert library.api == 26
        assert library.soname == LIBRARY
        assert set(library.exports) == {"text", "sum", "with_own_flag"}

    def test_symbols_are_published_with_a_build_id_and_without_our_paths(self, built):
        project, run = built
        symbols = symbols_of(run, LIBRARY)
        assert b"src/lib.rs" in symbols
        assert b".note.gnu.build-id" in symbols
        assert bytes(project.state) not in symbols + libraries_of(run)[LIBRARY]

    async def test_an_incremental_build_keeps_other_crates_and_equals_a_clean_one(self, built):
        project, _ = built
        project.commit({"rust/tiny-jni/part.c": 'const char *part(void) { return "second part"; }'})
        run = await project.run()
        incremental = libraries_of(run)
        assert b"second part" in incremental[LIBRARY]
        assert "Compiling theirs" not in log_of(project, run)
        assert incremental == libraries_of(await project.run(clean=True))

    async def test_build_params_choose_the_profile_and_the_packages(self, rust, tmp_path):
        params = ["--profile", "checked", "-p", "tiny-jni", "-p", "helper"]
        libraries = libraries_of(await workspace(tmp_path, build_params=params).run())
        assert set(libraries) == {LIBRARY, "libhelper.so"}
        assert "with_assertions" in parse_elf(libraries[LIBRARY]).exports

    async def test_a_missing_target_says_how_to_add_it(self, rust, tmp_path):
        project = workspace(tmp_path, build_abis=["x86_64"], build_params=["-p", "helper"])
        (problem,) = await problems(project)
        assert problem.endswith("Run: rustup target add x86_64-linux-android")
        error = (await project.run()).error
        assert "`x86_64-linux-android` target may not be installed\nAdd it with `rustup" in error

    @pytest.mark.parametrize(
        ("files", "params", "cause"),
        [
            ({"rust/helper/src/lib.rs": "fn ("}, [], "a source does not compile"),
            ({"rust/helper/Cargo.toml": "[package]"}, [], "cannot resolve the project"),
            ({"rust/helper/Cargo.toml": PACKAGE.format("helper")}, [], "cargo built no cdylib"),
            ({"rust/.cargo/config.toml": ""}, [], "cargo may not download a crate"),
            ({}, ["--nonsense"], "its arguments are wrong"),
        ],
    )
    async def test_a_mistake_is_named_and_not_retried(self, rust, tmp_path, files, params, cause):
        run = await workspace(tmp_path, files, build_params=["-p", "helper", *params]).run()
        assert cause in run.error
        assert run.abis["arm64-v8a"].attempts == 1


SPURIOUS = "warning: spurious network error (2 tries remaining): [6] Could not resolve hostname\n"
UNREACHABLE = """error: failed to get `jni` as a dependency of package `tiny v1.0.0 (/source)`

Caused by:
  download of config.json failed

Caused by:
  [6] Couldn't resolve host name
"""


def test_a_network_failure_is_transient_unless_cargo_got_over_it():
    def is_transient(output):
        return isinstance(diagnose(101, output, CargoRecipe.failures), TransientBuildError)

    assert "the network failed" in str(diagnose(101, UNREACHABLE, CargoRecipe.failures))
    assert is_transient(SPURIOUS + UNREACHABLE)
    assert not is_transient(f"{SPURIOUS}error: expected `;`\n --> src/lib.rs:1:1\n")


@pytest.mark.parametrize(
    "changed",
    [
        "rustup/toolchains/stable/bin/rustc",
        "rustup/toolchains/stable/lib/rustlib/x86_64-unknown-linux-gnu/lib/libstd-new.rlib",
        "rustup/settings.toml",
        "cargo/config.toml",
    ],
)
def test_the_toolchain_changes_with_rustups_though_its_proxies_stay(tmp_path, monkeypatch, changed):
    write(tmp_path, {f"cargo/bin/{name}": "#!/bin/sh" for name in ("cargo", "rustc")})
    write(tmp_path, {"rustup/toolchains/stable/bin/rustc": "old"})
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / "rustup"))
    build = NativeBuild(abi="linux-x64", recipe=CargoRecipe())
    before = build.recipe.tools(build).toolchain.identity
    write(tmp_path, {changed: "newer"})
    assert build.recipe.tools(build).toolchain.identity != before
