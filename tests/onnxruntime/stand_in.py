"""A stand-in for ONNX Runtime's tree (see tree/), with an SDK, an NDK and a QNN SDK beside it.

It builds two real libraries with CMake, Ninja and clang. The NDK is a toolchain file for the
machine's own clang, and freestanding, since these tests need the 32-bit ABIs too.
"""

import json
import shutil
import sys
from pathlib import Path

from agent.recipes.toolchain import find_jni_include
from tests.conftest import ROOT
from tests.onnxruntime.checkout import Checkout
from tests.support.machine import need, reference, write
from tests.support.project import git, repository

SCRIPT = "tools/ci_build/github/android/build_aar_package.py"
AS_ROOT = "--allow_running_as_root"
PARAMS = ["--android", "--parallel", "--build_java", "--skip_tests", AS_ROOT]
WRAPPER_JAR = "java/gradle/wrapper/gradle-wrapper.jar"

# As with NDK 27, pages are 4 KB unless a project asks for more.
TOOLCHAIN = """\
set(CMAKE_SYSTEM_NAME Linux)
set(triple_armeabi-v7a armv7a-linux-androideabi)
set(triple_arm64-v8a aarch64-linux-android)
set(triple_x86 i686-linux-android)
set(triple_x86_64 x86_64-linux-android)
foreach(language C CXX)
  set(CMAKE_${{language}}_COMPILER "{clang}")
  set(CMAKE_${{language}}_COMPILER_FORCED ON)
  set(CMAKE_${{language}}_STANDARD_INCLUDE_DIRECTORIES {includes})
  set(CMAKE_${{language}}_FLAGS_INIT "--target=${{triple_${{ANDROID_ABI}}}}${{ANDROID_PLATFORM}} \\
    -ffreestanding -fno-exceptions -fno-unwind-tables -fno-asynchronous-unwind-tables")
endforeach()
set(link "-nostdlib -fuse-ld=lld -Wl,-z,max-page-size=4096,--hash-style=both")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${{link}} -Wl,-z,max-page-size=16384")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${{link}}")
"""


def _toolchain():
    own = ROOT / "agent/recipes/cmake_files"
    includes = (own / "freestanding", own / "jni", find_jni_include())
    return TOOLCHAIN.format(clang=need("clang"), includes=" ".join(f'"{i}"' for i in includes))


class StandIn(Checkout):
    def __init__(self, root, abis=("x86_64",), files=None):
        super().__init__(root)
        self.control = self.root / "control"
        self.sdk, self.ndk, self.qnn = (self.root / name for name in ("sdk", "ndk", "qnn"))
        for folder in (self.control, self.sdk / "platforms"):
            folder.mkdir(parents=True)
        write(self.ndk, {"build/cmake/android.toolchain.cmake": _toolchain()})
        write(self.ndk, {"source.properties": "Pkg.Revision = 27.2.12479018\n"})
        write(self.qnn, {"sdk.yaml": "qnn_backend_api_version: 2.3.0\nversion: 2.45.0.260326\n"})
        shutil.copytree(Path(__file__).with_name("tree"), self.source)
        repository(self.source, {WRAPPER_JAR: ""} | (files or {}))
        self.settings(build_abis=list(abis))
        self.env |= {
            "STAND_IN": str(self.control),
            "ANDROID_HOME": str(self.sdk),
            "ANDROID_NDK_HOME": str(self.ndk),
            "QNN_HOME": str(self.qnn),
        }

    def settings(self, *extra_params, **keys):
        usual = {"build_abis": ["x86_64"], "build_params": [*PARAMS, *extra_params]}
        self.write_settings(usual | keys)

    def hook(self, code):
        """Python that build.py and gradlew run at each `reach`; see tools/python/control.py."""
        write(self.control, {"hook.py": code})

    def make_abis_wait(self, seconds):
        """As if each ABI had a machine's worth of cores to itself."""
        self.hook(f"if point == 'compile': time.sleep({seconds})")

    def add_submodule(self, name="own"):
        # With equal files, two that are made in the same second would have the same commit.
        origin = repository(self.root / name, {"file.txt": f"committed in {name}\n"})
        git(self.source, "submodule", "add", "-q", origin, f"cmake/external/{name}")
        git(self.source, "commit", "-qm", "Add a submodule")
        return self.source / "cmake/external" / name

    def calls(self, tool="build.py"):
        """Each call so far, oldest first: its `argv`, `cwd` and `env`."""
        calls = (json.loads(path.read_text()) for path in sorted(self.control.glob("call-*")))
        return [call for call in calls if call["tool"] == tool]

    def forget_calls(self):
        for path in self.control.glob("call-*"):
            path.unlink()

    def script(self, *flags, **options):
        """Run upstream's own script."""
        write(self.source, {SCRIPT: reference("reference/build_aar_package.py").read_bytes()})
        return self.run(sys.executable, SCRIPT, *flags, self.settings_file, **options)
