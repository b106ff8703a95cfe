"""Finds Rust's tools, and has them compile for Android with the NDK. All of it blocks."""

import os
import shlex
from pathlib import Path

from agent.errors import BuildError
from agent.process.installed import cargo_home, rustup_home
from agent.recipes import ndk, toolchain
from agent.recipes.base import Job
from agent.recipes.glue import write_if_changed

TRIPLES = {
    "armeabi-v7a": "armv7-linux-androideabi",
    "arm64-v8a": "aarch64-linux-android",
    "x86": "i686-linux-android",
    "x86_64": "x86_64-linux-android",
    "linux-x64": "x86_64-unknown-linux-gnu",
    "linux-aarch64": "aarch64-unknown-linux-gnu",
    "osx-x64": "x86_64-apple-darwin",
    "osx-aarch64": "aarch64-apple-darwin",
    "win-x64": "x86_64-pc-windows-gnu",
    "win-aarch64": "aarch64-pc-windows-gnullvm",
}

# Cargo takes rustflags from only one of four places, so any of ours could hide the project's.
# These scripts add what we need instead. Of two flags the later wins.
_RUSTC = """#!/bin/sh
case " $* " in
*" --target "*) exec {rustc} -Cdebuginfo={level} "$@" -Cstrip=none {remap} ;;
*) exec {rustc} "$@" ;;
esac
"""
_COMPILER = """#!/bin/sh
exec {clang} "$@" {flags}
"""
_LINKER = """#!/bin/sh
for word; do
  [ "$last" != -o ] || name=${{word##*/}}
  last=$word
done
case $name in *.so) set -- "-Wl,-soname,$name" "$@" ;; esac
exec {clang} "$@" {flags}
"""


def find_cargo() -> Path | None:
    """A service's PATH seldom has the folder into which rustup installs."""
    return toolchain.on_path("cargo") or toolchain.on_path(str(cargo_home() / "bin/cargo"))


def programs() -> tuple[Path, Path]:
    """cargo, and the rustc that goes with it."""
    cargo = find_cargo()
    named = os.environ.get("RUSTC") or os.environ.get("CARGO_BUILD_RUSTC")
    beside = cargo and toolchain.on_path(named or str(cargo.with_name("rustc")))
    if not (cargo and (rustc := beside or toolchain.on_path(named or "rustc"))):
        raise BuildError(f"{'rustc' if cargo else 'cargo'} was not found. Install Rust.")
    return cargo, rustc


def installed_files(rustc: Path, triple: str) -> list[Path | None]:
    """What changes when Rust does. Under rustup the programs on PATH never change, and the
    project may choose any of its toolchains, so all of them count."""
    rustup = rustup_home()
    roots = [rustc.resolve().parent.parent, *sorted(rustup.glob("toolchains/*"))]
    parts = ("bin/rustc", "bin/cargo", f"lib/rustlib/{triple}/lib")
    settings = [rustup / "settings.toml", cargo_home() / "config.toml", cargo_home() / "config"]
    return [*(root / part for root in roots for part in parts), *settings]


def environment(job: Job) -> dict[str, str]:
    """For `cargo build`. It writes the scripts that the variables name."""
    crates = Path(box.environment({})["CARGO_HOME"]) if (box := job.run.sandbox) else cargo_home()
    places = {job.root: "work", crates: "cargo", job.source: ".", job.build_dir: "build"}
    if not crates.is_relative_to(job.root):  # of two that match, the later wins
        places = {crates: "cargo"} | places
    rustc = _RUSTC.format(
        rustc=shlex.quote(str(programs()[1])),
        # Symbols are split off later, so even a profile that strips has to keep them until then.
        level=2 if job.request.config == "RelWithDebInfo" else 1,
        remap=shlex.join(f"--remap-path-prefix={path}={name}" for path, name in places.items()),
    )
    env = {"RUSTC": _script(job, "rustc", rustc)}
    return env | (_for_android(job, job.tools.ndk, places) if job.tools.ndk else {})


def _for_android(job: Job, root: Path, places: dict[Path, str]) -> dict[str, str]:
    triple = TRIPLES[job.request.abi]
    target = f"{triple.replace('armv7', 'armv7a')}{ndk.api_level(root, job.request)}"
    maps = [f"-ffile-prefix-map={path}={name}" for path, name in places.items()]

    def script(name: str, template: str, clang: str, *flags: str) -> str:
        # Ours comes last, since the cc crate may pass a --target that names no API level.
        words = shlex.join([*flags, f"--target={target}"])
        text = template.format(clang=shlex.quote(str(ndk.program(root, clang))), flags=words)
        return _script(job, f"{target}-{name}", text)

    key = triple.replace("-", "_")
    bindgen = f"BINDGEN_EXTRA_CLANG_ARGS_{key}"
    theirs = job.run.env.get(bindgen, job.run.env.get("BINDGEN_EXTRA_CLANG_ARGS", ""))
    sysroot = ndk.program(root, "clang").parents[1] / "sysroot"
    return {
        f"CARGO_TARGET_{key.upper()}_LINKER": script("ld-clang", _LINKER, "clang", *ndk.LINK_FLAGS),
        f"CC_{key}": script("clang", _COMPILER, "clang", *maps),
        f"CXX_{key}": script("clang++", _COMPILER, "clang++", *maps),
        f"AR_{key}": str(ndk.program(root, "llvm-ar")),
        f"RANLIB_{key}": str(ndk.program(root, "llvm-ranlib")),
        bindgen: f"{shlex.join([f'--sysroot={sysroot}', f'--target={target}'])} {theirs}",
        "ANDROID_NDK_HOME": str(root),
        "ANDROID_NDK_ROOT": str(root),
    }


def _script(job: Job, name: str, text: str) -> str:
    return str(write_if_changed(job.build_dir / "bin" / name, text, executable=True))
