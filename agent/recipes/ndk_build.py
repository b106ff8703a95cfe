"""Runs the NDK's ndk-build for one ABI, as the Android Gradle plugin does."""

from collections.abc import Iterable

from agent.config.fields import SourcePath
from agent.errors import BuildError
from agent.model import NamedPath, named
from agent.recipes import toolchain
from agent.recipes.base import Job, Outputs, Recipe, Tools
from agent.recipes.request import NativeBuild


class NdkBuildRecipe(Recipe):
    name = "ndk-build"

    android_mk: SourcePath = "jni/Android.mk"
    """The top Android.mk, inside the source, for the `ndk-build` recipe."""
    application_mk: SourcePath | None = None
    """For the `ndk-build` recipe. Default: the Application.mk beside `android_mk`, if any."""

    def paths(self) -> Iterable[NamedPath]:
        yield from named("android_mk", "file", self.android_mk)
        yield from named("application_mk", "file", self.application_mk)

    def tools(self, build: NativeBuild) -> Tools:
        if not (ndk := toolchain.find_ndk(build.ndk, build.sdk)):
            raise BuildError("No NDK was found. Set ANDROID_NDK_HOME.")
        return Tools(toolchain.identify("", [], toolchain.checked_ndk(ndk)), ndk)

    async def build(self, job: Job) -> Outputs:
        script = job.source / self.android_mk
        argv = [f"{job.tools.ndk}/ndk-build", "NDK_PROJECT_PATH=null", f"APP_BUILD_SCRIPT={script}"]
        argv += [f"APP_ABI={job.request.abi}", f"APP_PLATFORM=android-{job.request.min_sdk}"]
        await job.run([*argv, f"NDK_OUT={job.build_dir}", f"NDK_LIBS_OUT={job.out}"])
        return Outputs({path.name: path for path in job.out.glob("*/*.so")})
