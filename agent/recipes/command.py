"""Runs the project's own command, which leaves its libraries in AAR_OUT."""

import re

from agent import files
from agent.errors import BuildError
from agent.recipes import toolchain
from agent.recipes.base import Job, Outputs, Recipe, Tools
from agent.recipes.request import AbiRequest

# We cannot know what a script calls, so an upgrade of any of these counts as a new toolchain.
_USUAL_TOOLS = ("cc", "c++", "gcc", "clang", "ld.lld", "cmake", "ninja", "make", "rustc", "go")
_LIBRARY = re.compile(r".+\.(so(\.\d+)*|dylib|dll)")


class CommandRecipe(Recipe):
    def tools(self, request: AbiRequest) -> Tools:
        ndk = toolchain.find_ndk(request.ndk, request.sdk) if request.is_android else None
        program = request.command[0]
        names = _USUAL_TOOLS if "/" in program else (*_USUAL_TOOLS, program)
        programs = [toolchain.find_zig(), *map(toolchain.on_path, names)]
        return Tools(toolchain.identify("the project's command", programs, ndk), ndk)

    async def build(self, job: Job) -> Outputs:
        request = job.request
        env = {
            "AAR_ABI": request.abi,
            "AAR_CONFIG": request.config,
            "AAR_MIN_SDK": str(request.min_sdk),
            "AAR_JOBS": str(job.jobs),
            "AAR_BUILD_DIR": str(job.build_dir),
            "AAR_OUT": str(job.out),
        }
        places = {
            "AAR_JNI_HEADERS": job.jni_headers,
            "ANDROID_NDK_HOME": job.tools.ndk,
            "ANDROID_HOME": request.sdk,
        }
        env |= {name: str(path) for name, path in places.items() if path}
        await job.run([*request.command, *request.params], env=env)
        left = files.files_under(job.out).values()
        libraries = [path for path in left if _LIBRARY.fullmatch(path.name)]
        by_name = {path.name: path for path in libraries}
        if len(by_name) < len(libraries):
            raise BuildError("The command left two libraries of one name in AAR_OUT. Leave one.")
        if not libraries:
            raise BuildError(
                "The command succeeded but left no library in AAR_OUT. "
                'Have it copy its lib*.so files to "$AAR_OUT".'
            )
        return Outputs(by_name, headers=files.files_under(job.out / "headers"))
