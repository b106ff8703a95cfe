"""The recipe as `package` runs it: for its caller's own tree, in place of upstream's script."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from agent.config.project import Project
from agent.config.settings import Settings
from agent.errors import AgentError, ConfigError
from agent.model import NamedPath
from agent.recipes.onnxruntime import invocation, preflight
from agent.recipes.onnxruntime.params import Params
from agent.recipes.onnxruntime.recipe import OnnxRuntimeRecipe

DEFAULT_BUILD_DIR = "build/android_aar"
# Upstream's .gitignore has matched some of these, which hides them where there is no git index.
_ESSENTIAL = ("tools/ci_build/*.py", "java/gradlew", "java/*.gradle", "java/gradle/wrapper/*")


class ScriptRecipe(OnnxRuntimeRecipe):
    omission_advice = " Or build the folder as it is, with --in-place."
    harmless_to_build_folder = (*OnnxRuntimeRecipe.harmless_to_build_folder, "ops_path")

    ops_path: Path | None = None
    in_place: Path | None = None

    def paths(self) -> Iterable[NamedPath]:
        return () if self.in_place else super().paths()

    def likely_inputs(self, folder: Path, params: Sequence[str]) -> Sequence[str] | None:
        paths = (path for pattern in _ESSENTIAL for path in sorted(folder.glob(pattern)))
        return None if self.in_place else [*params, *(str(p.relative_to(folder)) for p in paths)]

    def caller(self) -> invocation.Caller:
        return invocation.Caller(self.ops_path, self.in_place)

    async def problems(self, project: Project, settings: Settings) -> list[str]:
        """All that would stop the build, found before anything is written."""
        folder, problems = Path(project.source), []
        params = Params.expanded(settings.build_params, folder)
        try:
            invocation.find_ndk(project.sdk, project.ndk, params)
        except AgentError as error:
            problems.append(str(error))
        try:
            choices = self.choices(project.sdk, reduced=bool(settings.include_ops_by_config))
            if (await preflight.check_tree(folder, params, choices)).packages:
                problems += filter(None, [preflight.sdk_problem(project.sdk, params)])
        except ConfigError as error:
            problems += error.problems
        return problems


def outputs(source: Path, build_dir: Path) -> list[Path]:
    """What this and earlier runs write, which is no part of the source."""
    folders = (build_dir.resolve(), source / DEFAULT_BUILD_DIR)
    return [f / name for f in folders for name in ("intermediates", "aar_out", ".aar-agent")]
