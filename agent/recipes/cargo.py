"""Builds a Rust crate or workspace with cargo, and ships its cdylibs."""

import asyncio
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent import files
from agent.config.fields import SourcePath
from agent.errors import BuildError, TransientBuildError
from agent.model import NamedPath, named
from agent.process import tool
from agent.process.failures import Signature
from agent.process.installed import places_of
from agent.recipes import ndk, rust, toolchain
from agent.recipes.base import Job, Outputs, Recipe, Steps, Tools
from agent.recipes.glue import with_stdout_in
from agent.recipes.request import NativeBuild

_FAILURES = (
    Signature(
        BuildError,
        "Rust lacks the target",
        r"the `\S+` target may not be installed",
        "Add it with `rustup target add`, or list it under `targets` in rust-toolchain.toml.",
    ),
    Signature(
        BuildError,
        "cargo may not download a crate",
        r"^error: .*(\n.*){0,12}?(--offline was specified|you're using offline mode)",
        "Run `cargo fetch` on this machine, or let cargo go online.",
    ),
    Signature(
        TransientBuildError,
        "the network failed",
        # Not its warnings of a spurious error, after which it goes on.
        r"^error: .*(download|fetch|failed to get|failed to load source|registry).*(\n.*){0,16}?"
        r"(\[(5|6|7|16|18|28|35|52|55|56|92)\] |, got (429|5\d\d)|network failure|class=Net"
        r"|error sending request|operation timed out)",
    ),
    Signature(
        BuildError, "a source does not compile", r"^error(\[E\d+\])?: .*\n +--> ", quotes_all=True
    ),
    Signature(
        BuildError,
        "its arguments are wrong",
        r"^error: (unexpected argument|the argument|profile `\S+` is not defined|package ID spec"
        r"|.* not contain (this|these) feature|none of the selected packages)",
        "Correct build_params.",
    ),
    Signature(
        BuildError,
        "cargo cannot resolve the project",
        r"^error: (failed to (parse|load) manifest|failed to select a version|no matching package"
        r"|.*lock file .*--(locked|frozen)|rustc \S+ is not supported|current package believes)",
        after=3,
    ),
)
_ENDINGS = (".so", ".dylib", ".dll")
_VARIABLES = (
    r"CARGO_(BUILD_(?!JOBS)|PROFILE_|TARGET_|ENCODED_|HOME)\w*|RUSTC\w*|RUSTUP_HOME|BINDGEN_\w+"
    r"|(TARGET_)?(C|CXX)FLAGS\S*"
)


class CargoRecipe(Recipe):
    name = "cargo"
    steps = Steps.CARGO
    check_obeys_the_source = True  # through rust-toolchain.toml
    failures = _FAILURES

    cargo_dir: SourcePath = "."
    """The folder of Cargo.toml, inside the source, for the `cargo` recipe."""

    def paths(self) -> Iterable[NamedPath]:
        return named("cargo_dir", "file", f"{self.cargo_dir}/Cargo.toml")

    def tools(self, build: NativeBuild) -> Tools:
        found = ndk.require(build) if build.is_android else None
        cargo, rustc = rust.programs()
        programs = [cargo, rustc, *rust.installed_files(rustc, rust.TRIPLES[build.abi])]
        identity = toolchain.identify("cargo", [*programs, toolchain.on_path("cc")], found)
        places = (*places_of(cargo), *places_of(rustc))
        return Tools(identity, found, inputs=toolchain.variables(_VARIABLES), places=places)

    async def check(self, build: NativeBuild, folder: Path | None) -> list[str]:
        triple, (_, rustc) = rust.TRIPLES[build.abi], await asyncio.to_thread(rust.programs)
        crate = folder / self.cargo_dir if folder else None
        done = await tool.run(
            [rustc, "--print", "target-libdir", "--target", triple],
            cwd=crate if crate and crate.is_dir() else None,  # for its rust-toolchain.toml
            env={"RUSTUP_AUTO_INSTALL": "0"},
            check=False,
        )
        if done.code:
            return [f"rustc cannot say whether it has {triple}: {' '.join(done.stderr.split())}"]
        if not Path(done.text).is_dir():
            raise BuildError(
                f"Rust ({rustc}) lacks the target {triple}. Run: rustup target add {triple}"
            )
        return []

    async def build(self, job: Job) -> Outputs:
        request, report = job.request, job.build_dir / "messages.json"
        await asyncio.to_thread(_outdate_own_crates, job, report)
        env = await asyncio.to_thread(_environment, job)
        cargo, _ = await asyncio.to_thread(rust.programs)
        argv = [str(cargo), "build", "--target", rust.TRIPLES[request.abi]]
        argv.append("--message-format=json-render-diagnostics")
        chosen = any(p in ("-r", "--release") or p.startswith("--profile") for p in request.params)
        argv += [] if chosen or request.config == "Debug" else ["--release"]
        command = with_stdout_in(report, [*argv, *request.params])
        await job.run(command, env=env, cwd=job.source / self.cargo_dir)
        return await asyncio.to_thread(_collect, job, report)


def _environment(job: Job) -> dict[str, str]:
    env = {
        "CARGO_TARGET_DIR": str(job.build_dir / "target"),
        "CARGO_BUILD_BUILD_DIR": str(job.build_dir / "target"),
        "CARGO_BUILD_JOBS": str(job.jobs),
        "CARGO_INCREMENTAL": "0",  # its results depend on the builds before
    }
    if job.request.config == "MinSizeRel":
        env["CARGO_PROFILE_RELEASE_OPT_LEVEL"] = "s"
    if job.jni_headers:
        env["AAR_JNI_HEADERS"] = str(job.jni_headers)
    return env | rust.environment(job)


def _outdate_own_crates(job: Job, report: Path) -> None:
    """Build scripts and macros often read files that they do not declare, so the project's own
    crates are always built anew. Those from registries cannot change, and are kept."""
    for message in _messages(report, "build-script-executed"):
        made = Path(message["out_dir"])
        is_own = "path+file:" in message["package_id"] and made.is_relative_to(report.parent)
        if is_own and job.may_remove(made):
            files.remove(made)
    for path in job.source.rglob("*.rs"):
        with suppress(OSError):  # a link may lead nowhere
            os.utime(path, follow_symlinks=False)


def _messages(report: Path, reason: str) -> Iterator[Any]:
    """Macros may print among cargo's messages, and a kill may have torn the last one."""
    for line in report.read_bytes().splitlines() if report.exists() else ():
        with suppress(ValueError):
            if line.startswith(b"{") and (message := json.loads(line)).get("reason") == reason:
                yield message


def _collect(job: Job, report: Path) -> Outputs:
    made = (
        Path(name)
        for message in _messages(report, "compiler-artifact")
        if "cdylib" in message["target"]["kind"]
        for name in message["filenames"]
    )
    # A mere dependency that is also a cdylib stays further down, and is already linked in.
    libraries = {
        path.name: path
        for path in made
        if path.suffix in _ENDINGS and path.parents[1].name == rust.TRIPLES[job.request.abi]
    }
    if not libraries:
        raise BuildError(
            'cargo built no cdylib. Put crate-type = ["cdylib"] under [lib] in Cargo.toml; '
            "in a workspace, name that package with -p in build_params."
        )
    job.run.require_seen(libraries.values())
    if job.tools.ndk:
        libraries = ndk.with_runtimes(libraries, job.tools.ndk, job.request.abi)
    return Outputs(libraries)
