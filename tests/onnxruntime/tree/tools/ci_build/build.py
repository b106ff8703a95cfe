"""Stands in for ONNX Runtime's build.py: its rules, its phases, its output and its hazards.

Each call is recorded in the folder $STAND_IN. A hook.py there runs at each `reach`.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONTROL = Path(os.environ["STAND_IN"])


def parse():
    parser = argparse.ArgumentParser(fromfile_prefix_chars="@", allow_abbrev=False)
    switches = "android build_java update build test skip_submodule_sync allow_running_as_root"
    for name in switches.split():
        parser.add_argument(f"--{name}", action="store_true")
    for name in ("android_abi", "android_api", "config", "qnn_home", "include_ops_by_config"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--build_dir", type=Path, required=True)
    parser.add_argument("--parallel", nargs="?", const=0, default=1, type=int)
    parser.add_argument("--use_qnn", nargs="?", const="shared_lib")
    parser.add_argument("--cmake_extra_defines", nargs="+", action="extend", default=[])
    return parser.parse_known_args()[0]


def mark(name):
    (CONTROL / f"mark-{name}").touch()


def wait(name, count=1):
    """Until that many marks begin with `name`."""
    while len(list(CONTROL.glob(f"mark-{name}*"))) < count:
        time.sleep(0.01)


def meet(name, count):
    """Until that many ABIs have come here."""
    mark(f"{name}-{abi}")
    wait(f"{name}-", count)


def first(name):
    """True only the first time."""
    new = not (CONTROL / f"mark-{name}").exists()
    mark(name)
    return new


def reach(point):
    if (hook := CONTROL / "hook.py").exists():
        exec(hook.read_text(), globals() | {"point": point})


def run(*argv):
    subprocess.run(list(map(str, argv)), check=True, cwd=ROOT)


def sync_submodules():
    """git locks its configuration only for an instant. This holds the lock as long as a hook."""
    run("git", "submodule", "sync", "--recursive")
    (lock := ROOT / ".git/config.lock").touch(exist_ok=False)
    try:
        reach("sync")
    finally:
        lock.unlink()
    run("git", "submodule", "update", "--init", "--recursive")


def update():
    if not args.skip_submodule_sync:
        sync_submodules()
    ops = args.include_ops_by_config
    defines = {
        "CMAKE_BUILD_TYPE": args.config,
        "BUILD_JAVA": args.build_java,
        "OPERATORS": hashlib.sha1(Path(ops).read_bytes()).hexdigest() if ops else "all",
    }
    if args.android:
        ndk = os.environ["ANDROID_NDK_HOME"]
        defines["CMAKE_TOOLCHAIN_FILE"] = f"{ndk}/build/cmake/android.toolchain.cmake"
        defines |= {"ANDROID_ABI": abi, "ANDROID_PLATFORM": args.android_api}
    pairs = [*(f"{key}={value}" for key, value in defines.items()), *args.cmake_extra_defines]
    reach("configure")
    run("cmake", "-GNinja", "-S", ROOT / "cmake", "-B", out, *(f"-D{pair}" for pair in pairs))


def regenerate_jni_headers():
    """As `gradlew clean jar` does, in the source tree, at the start of every build."""
    shutil.rmtree(ROOT / "java/build", ignore_errors=True)
    reach("cleaned")
    (headers := ROOT / "java/build/headers").mkdir(parents=True, exist_ok=True)
    java = (ROOT / "java/src/main/java/ai/onnxruntime/OnnxRuntime.java").read_text()
    names = re.findall(r"native int (\w+)", java)
    lines = (f"int Java_ai_onnxruntime_OnnxRuntime_{n}(void *, void *, int);\n" for n in names)
    (headers / "ai_onnxruntime_OnnxRuntime.h").write_text("".join(lines))


def build():
    if args.build_java:
        regenerate_jni_headers()
    reach("compile")
    jobs = args.parallel or os.cpu_count()
    run("cmake", "--build", out, *(["--", f"-j{jobs}"] if jobs > 1 else []))
    reach("done")


args = parse()
abi, out = args.android_abi or "desktop", args.build_dir / args.config
call = {"tool": "build.py", "argv": sys.argv, "cwd": os.getcwd(), "env": dict(os.environ)}
call["python"] = sys.executable
(CONTROL / f"call-{time.time_ns()}-{os.getpid()}.json").write_text(json.dumps(call))
print(args, flush=True)
if os.geteuid() == 0 and not args.allow_running_as_root:
    sys.exit("Running as root is not allowed. Use --allow_running_as_root.")
if args.android and args.use_qnn and args.use_qnn != "static_lib":
    sys.exit("Only support Android + QNN builds with QNN EP built as a static library.")
by_default = not (args.update or args.build or args.test)
if args.update or by_default:
    update()
if args.build or by_default:
    build()
