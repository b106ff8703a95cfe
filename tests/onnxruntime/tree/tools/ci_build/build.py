"""Stands in for ONNX Runtime's build.py: its rules, its phases, its output and its hazards."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

from control import ROOT, reach, record


def parse():
    parser = argparse.ArgumentParser(fromfile_prefix_chars="@", allow_abbrev=False)
    switches = "android build_java update build test skip_submodule_sync allow_running_as_root"
    for name in switches.split():
        parser.add_argument(f"--{name}", action="store_true")
    for name in ("android_abi", "android_api", "config", "qnn_home", "target"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--include_ops_by_config", type=Path)
    parser.add_argument("--build_dir", type=Path, required=True)
    parser.add_argument("--parallel", nargs="?", const=0, default=1, type=int)
    parser.add_argument("--use_qnn", nargs="?", const="shared_lib")
    parser.add_argument("--cmake_extra_defines", nargs="+", action="extend", default=[])
    return parser.parse_known_args()[0]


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


def reduce_operators():
    import flatbuffers  # noqa: F401

    generated = out / "op_reduction.generated"
    shutil.rmtree(generated, ignore_errors=True)
    (generated / "onnxruntime").mkdir(parents=True)
    kernels = hashlib.sha1(args.include_ops_by_config.read_bytes()).hexdigest()
    (generated / "onnxruntime/kernels.c").write_text(f'const char OrtKernels[] = "{kernels}";')


def update():
    if args.include_ops_by_config:
        reduce_operators()
    if not args.skip_submodule_sync:
        sync_submodules()
    defines = {"CMAKE_BUILD_TYPE": args.config, "BUILD_JAVA": args.build_java}
    if args.android:
        if not os.environ.get("ANDROID_HOME"):
            sys.exit("android_sdk_path required to build for Android")
        ndk = os.environ["ANDROID_NDK_HOME"]
        defines["CMAKE_TOOLCHAIN_FILE"] = f"{ndk}/build/cmake/android.toolchain.cmake"
        defines |= {"ANDROID_ABI": args.android_abi, "ANDROID_PLATFORM": args.android_api}
    pairs = [*(f"{key}={value}" for key, value in defines.items()), *args.cmake_extra_defines]
    reach("configure")
    run("cmake", "-GNinja", "-S", ROOT / "cmake", "-B", out, *(f"-D{pair}" for pair in pairs))


def build():
    reach("compile")
    jobs = args.parallel or os.cpu_count()
    target = ["--target", args.target] if args.target else []
    run("cmake", "--build", out, *target, *(["--", f"-j{jobs}"] if jobs > 1 else []))
    reach("done", out=out)


args = parse()
out = args.build_dir / args.config
record("build.py")
os.environ["STAND_IN_ABI"] = args.android_abi or "desktop"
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
