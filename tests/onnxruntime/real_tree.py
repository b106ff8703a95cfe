"""A clone of the real ONNX Runtime 1.21, which `.ci/install` fetches, and the test NDK."""

import sys
from pathlib import Path

from tests.onnxruntime.checkout import Checkout
from tests.onnxruntime.stand_in import AS_ROOT
from tests.support.machine import TOOLS, need, reference, write
from tests.support.ndk import hosted_ndk
from tests.support.project import git

NINJA = Path(sys.executable).with_name("ninja")  # the one that the builds find first
SMALL = [
    *("--android", "--parallel", "--cmake_generator=Ninja", "--build_java", "--build_shared_lib"),
    *("--minimal_build", "--disable_ml_ops", "--disable_contrib_ops", "--disable_exceptions"),
    *("--skip_tests", "--compile_no_warning_as_error", AS_ROOT),
]


class RealTree(Checkout):
    """It has no SDK, and its Gradle wrapper has no jar."""

    def __init__(self, root, abis=("arm64-v8a",)):
        super().__init__(root)
        reference("get-onnxruntime")
        git(self.root, "clone", "-q", need(str(TOOLS / "onnxruntime/source/.git")), self.source)
        write(self.source, {".git/info/exclude": "/build/\n"})  # this copy has no .gitignore
        self.operators = self.root / "settings/ops"
        write(self.root, {self.operators: "ai.onnx;14;Add,Relu\n"})
        self.settings(build_abis=list(abis))
        self.env["ANDROID_NDK_HOME"] = str(hosted_ndk())

    def settings(self, *extra_params, **keys):
        small = {"config": "MinSizeRel", "include_ops_by_config": "ops"}
        self.write_settings(small | {"build_params": [*SMALL, *extra_params]} | keys)
