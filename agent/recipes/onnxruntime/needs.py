"""What a build with these parameters uses of the tree: its files, submodules and archives."""

import platform

from agent.model import UnusedModules, host_target
from agent.recipes.onnxruntime.params import Params

PHASES = ("--update", "--build", "--test", "--clean", "--gen_doc")
# With one of these, the user has said what to build, or build.py goes on to use further targets.
_FURTHER_PRODUCTS = (
    *("--target", "--targets", "--gen_doc", "--enable_pybind", "--build_wheel"),
    *("--build_csharp", "--build_nuget", "--build_nodejs", "--build_objc", "--use_winml"),
)
# gitignore patterns for what neither the two libraries nor the two executables are made from.
_OTHER_FILES = (
    *("/*.md", "/docs/", "/java/README.md", "/java/src/test/"),
    *("/csharp/", "/js/", "/objectivec/", "/onnxruntime/python/", "/rust/", "/winml/"),
)

# The names of cmake/deps.txt. It lists the archives of every platform and provider.
_ALWAYS = (
    *("abseil_cpp", "date", "eigen", "flatbuffers", "json", "microsoft_gsl", "mp11", "onnx"),
    *("protobuf", "pytorch_cpuinfo", "re2", "safeint", "utf8_range"),
)
_WITH_FLAG = {
    "--use_xnnpack": ("fxdiv", "googlexnnpack", "pthreadpool"),
    "--use_webgpu": ("dawn",),
    "--use_extensions": ("extensions",),
    "--use_mimalloc": ("mimalloc",),
    "--build_micro_benchmarks": ("google_benchmark",),
    "--enable_training": ("cxxopts", "dlpack", "pybind11", "tensorboard"),
}


def runs_tests(params: Params) -> bool:
    """With no phase named, some releases test on Android too."""
    by_default = not any(phase in params for phase in PHASES)
    return "--skip_tests" not in params and ("--test" in params or by_default)


def only_libraries(params: Params) -> bool:
    """Whether nothing asks for more than what is shipped."""
    return not (runs_tests(params) or any(flag in params for flag in _FURTHER_PRODUCTS))


def unused_files(params: Params) -> tuple[str, ...]:
    if not only_libraries(params):
        return ()
    return tuple(pattern for pattern in _OTHER_FILES if not params.may_name(pattern.strip("/")))


def unused_modules(params: Params) -> UnusedModules:
    """Trees from before cmake/deps.txt take their dependencies from submodules."""
    used = {
        "cmake/external/emsdk": "--build_wasm" in params,
        "cmake/external/libprotobuf-mutator": "--fuzz_testing" in params,
        "cmake/external/onnx": runs_tests(params),  # the tests' models are in it
    }
    unused = (
        path for path in used if not (used[path] or params.may_name(path.removeprefix("cmake/")))
    )
    return UnusedModules(tuple(unused), if_tree_has="cmake/deps.txt")


def archives(params: Params, target: str) -> set[str]:
    """The names of those that the build is sure to ask for."""
    if "--use_vcpkg" in params:
        return set()
    names = {*_ALWAYS, *(name for f in _WITH_FLAG if f in params for name in _WITH_FLAG[f])}
    if params.switch("onnxruntime_BUILD_UNIT_TESTS") is not False:
        names |= {"googletest", "cxxopts"} if "--enable_training_apis" in params else {"googletest"}
    if "--use_xnnpack" in params and target.endswith(("arm64-v8a", "aarch64")):
        names.add("kleidiai")
    if "--extensions_overridden_path" in params:
        names.discard("extensions")
    own_protoc = "--path_to_protoc_exe" in params or params.define("ONNX_CUSTOM_PROTOC_EXECUTABLE")
    if target != host_target() and not own_protoc:
        names.add(f"protoc_linux_{platform.machine().replace('x86_64', 'x64')}")
    return names
