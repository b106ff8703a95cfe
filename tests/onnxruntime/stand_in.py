"""A stand-in for ONNX Runtime's tree (see tree/), with an SDK, an NDK and a QNN SDK beside it.

It builds two real libraries with CMake, Ninja and clang. The NDK is a toolchain file for the
machine's own clang.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.machine import AGENT, need, reference, write
from tests.support.project import git, repository

SCRIPT = "tools/ci_build/github/android/build_aar_package.py"
AS_ROOT = "--allow_running_as_root"
PARAMS = ["--android", "--parallel", "--build_java", "--skip_tests", AS_ROOT]

TOOLCHAIN = """\
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER "{clang}")
set(CMAKE_C_COMPILER_FORCED ON)
set(triple_armeabi-v7a armv7a-linux-androideabi)
set(triple_arm64-v8a aarch64-linux-android)
set(triple_x86 i686-linux-android)
set(triple_x86_64 x86_64-linux-android)
set(CMAKE_C_FLAGS_INIT "--target=${{triple_${{ANDROID_ABI}}}}${{ANDROID_PLATFORM}}")
set(link "-nostdlib -fuse-ld=lld -Wl,-z,max-page-size=16384,-z,common-page-size=16384")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${{link}} -Wl,--hash-style=both")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${{link}} -Wl,--hash-style=both")
string(APPEND CMAKE_C_FLAGS_INIT " -fno-unwind-tables -fno-asynchronous-unwind-tables")
"""


class StandIn:
    def __init__(self, root, abis=("x86_64",), files=None):
        self.root = Path(root).resolve()
        self.source, self.control = self.root / "onnxruntime", self.root / "control"
        self.sdk, self.ndk, self.qnn = (self.root / name for name in ("sdk", "ndk", "qnn"))
        self.build_dir = self.source / "build/android_aar"
        self.settings_file = self.root / "settings/default.json"
        for folder in (self.control, self.sdk):
            folder.mkdir(parents=True)
        toolchain = TOOLCHAIN.format(clang=need("clang"))
        write(self.ndk, {"build/cmake/android.toolchain.cmake": toolchain})
        write(self.ndk, {"source.properties": "Pkg.Revision = 27.2.12479018\n"})
        write(self.qnn, {"sdk.yaml": "qnn_backend_api_version: 2.3.0\nversion: 2.45.0.260326\n"})
        shutil.copytree(Path(__file__).with_name("tree"), self.source)
        repository(self.source, files or {})
        self.settings(build_abis=list(abis))
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "STAND_IN": str(self.control),
            "ANDROID_HOME": str(self.sdk),
            "ANDROID_NDK_HOME": str(self.ndk),
            "QNN_HOME": str(self.qnn),
        }

    def settings(self, *extra_params, **keys):
        keys = {"build_abis": ["x86_64"], "build_params": [*PARAMS, *extra_params]} | keys
        write(self.root, {self.settings_file: json.dumps(keys)})

    def hook(self, code):
        """Python that build.py runs at each of its points; see `reach` there."""
        write(self.control, {"hook.py": code})

    def make_abis_wait(self, seconds):
        """As if each ABI had a machine's worth of cores to itself."""
        self.hook(f"if point == 'compile': time.sleep({seconds})")

    def add_submodule(self):
        origin = repository(self.root / "onnx", {"onnx.txt": "committed\n"})
        git(self.source, "submodule", "add", "-q", origin, "cmake/external/onnx")
        git(self.source, "commit", "-qm", "Add a submodule")
        return self.source / "cmake/external/onnx"

    def calls(self, tool="build.py"):
        """Each call so far, oldest first: its `argv`, `cwd` and `env`."""
        calls = (json.loads(path.read_text()) for path in sorted(self.control.glob("call-*")))
        return [call for call in calls if call["tool"] == tool]

    def forget_calls(self):
        for path in self.control.glob("call-*"):
            path.unlink()

    def start(self, *argv, env=None):
        return subprocess.Popen(
            list(map(str, argv)),
            cwd=self.source,
            env=os.environ | self.env | (env or {}),
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, *argv, env=None, code=0):
        process = self.start(*argv, env=env)
        done = subprocess.CompletedProcess(argv, None, *process.communicate())
        assert process.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def package(self, *flags, **options):
        return self.run(*AGENT, "package", *flags, self.settings_file, **options)

    def packaged(self, *flags, **options):
        """The run, as JSON."""
        return json.loads(self.package("--json", *flags, **options).stdout)[0]

    def script(self, *flags, **options):
        """Run upstream's own script."""
        write(self.source, {SCRIPT: reference("reference/build_aar_package.py").read_bytes()})
        return self.run(sys.executable, SCRIPT, *flags, self.settings_file, **options)

    def configure(self, project=""):
        """Write an agent.toml; `project` is further TOML for its one project."""
        head = 'name = "ort"\nsource = "onnxruntime"\nrecipe = "onnxruntime"'
        write(self.root, {"agent.toml": f"[retry]\ndelay = 0.01\n[[project]]\n{head}\n{project}"})

    def built(self, *args, **options):
        """The runs of `aar-agent build`."""
        done = self.run(*AGENT, "build", "-c", self.root / "agent.toml", "--json", *args, **options)
        return json.loads(done.stdout)
