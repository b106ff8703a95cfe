"""Builds a Rust crate's cdylib with cargo."""

from collections.abc import Iterable

from agent.config.fields import SourcePath
from agent.model import NamedPath, named
from agent.recipes import toolchain
from agent.recipes.base import Job, Outputs, Recipe, Tools
from agent.recipes.request import NativeBuild
from agent.verify.system import TARGETS


class CargoRecipe(Recipe):
    name = "cargo"

    cargo_dir: SourcePath = "."
    """The folder of Cargo.toml, inside the source, for the `cargo` recipe."""

    def paths(self) -> Iterable[NamedPath]:
        return named("cargo_dir", "file", f"{self.cargo_dir}/Cargo.toml")

    def tools(self, build: NativeBuild) -> Tools:
        return Tools(toolchain.identify("cargo", [toolchain.on_path("cargo")]))

    async def build(self, job: Job) -> Outputs:
        triple = TARGETS[job.request.abi].triple
        argv = ["cargo", "build", "--target", triple, "--target-dir", str(job.build_dir)]
        await job.run([*argv, *job.request.params], cwd=job.source / self.cargo_dir)
        return Outputs({path.name: path for path in job.build_dir.glob(f"{triple}/*/*.so")})
