"""Where things are in ONNX Runtime's tree, and what it publishes them as."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from agent import files
from agent.config.pom import Dependency, Developer, License, Organization, Pom, Scm
from agent.errors import ConfigError

BUILD_PY = "tools/ci_build/build.py"
GROUP = "com.microsoft.onnxruntime"
NAMESPACE = "ai.onnxruntime"
LIBRARIES = ("libonnxruntime.so", "libonnxruntime4j_jni.so")
EXECUTABLES = ("onnxruntime_perf_test", "onnx_test_runner")
# The last two define the same classes, so they are never compiled together.
COMMON_JAVA = "java/src/main/java"
ANDROID_JAVA = "java/src/main/android"
DESKTOP_JAVA = "java/src/main/jvm"
QNN_RUNTIME = ("com.qualcomm.qti", "qnn-runtime")


def uses_qnn(params: Sequence[str]) -> bool:
    return any(param.startswith("--use_qnn") for param in params)


def trains(params: Sequence[str]) -> bool:
    return "--enable_training_apis" in params


def artifact(params: Sequence[str]) -> str:
    return f"onnxruntime{'-training' * trains(params)}-android{'-qnn' * uses_qnn(params)}"


def pom(params: Sequence[str]) -> Pom:
    name, feature = "onnx-runtime", ""
    if uses_qnn(params):
        name, feature = "onnxruntime-qnn", ", with the QNN execution provider"
    elif trains(params):
        name, feature = "onnxruntime-training", ", with on-device training"
    return Pom(
        name=name,
        description=f"ONNX Runtime for Android{feature}.",
        url="https://microsoft.github.io/onnxruntime/",
        organization=Organization(name="Microsoft", url="http://www.microsoft.com"),
        licenses=(License(name="MIT License", url="https://opensource.org/licenses/MIT"),),
        developers=(
            Developer(id="onnxruntime", name="ONNX Runtime", email="onnxruntime@microsoft.com"),
        ),
        scm=Scm(
            connection="scm:git:git://github.com:microsoft/onnxruntime.git",
            developer_connection="scm:git:ssh://github.com/microsoft/onnxruntime.git",
            url="http://github.com/microsoft/onnxruntime",
        ),
    )


def find_qnn(configured: Path | None) -> Path:
    if not (named := configured or os.environ.get("QNN_HOME")):
        raise ConfigError(
            [
                "--use_qnn needs the QNN SDK; name its folder in QNN_HOME, "
                "with --qnn_path, or as `qnn` in agent.toml"
            ]
        )
    return Path(named).absolute()


def qnn_version(dependencies: Sequence[Dependency]) -> str | None:
    return next((d.version for d in dependencies if (d.group, d.artifact) == QNN_RUNTIME), None)


def qnn_runtime(qnn: Path) -> Dependency:
    """The package that brings the libraries of this SDK to an app. Blocks."""
    path = qnn / "sdk.yaml"
    try:
        text = files.decode(path.read_bytes(), "replace")
    except OSError as error:
        lack = f"{path}: {error.strerror}" if qnn.is_dir() else f"The QNN SDK {qnn} does not exist"
        raise ConfigError([f"{lack}; name the folder of one QNN SDK version"]) from None
    line = re.search(r"^[ \t]*version:[ \t\"']*([\w.+-]*)", text, re.MULTILINE | re.ASCII)
    if not (line and line[1]):
        raise ConfigError([f"{path}: no line such as `version: 2.45.0`; reinstall the QNN SDK"])
    group, name = QNN_RUNTIME
    # A fourth part is the SDK's build number, which the Maven package does not have.
    return Dependency(group=group, artifact=name, version=".".join(line[1].split(".")[:3]))


def read(source: Path, *names: str) -> str:
    """The text of those files, as far as this version of the tree has them. Blocks."""
    paths = (source / name for name in names)
    return "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())


def release(source: Path) -> tuple[int, ...]:
    """Major and minor. Blocks."""
    return tuple(map(int, re.findall(r"\d{1,9}", read(source, "VERSION_NUMBER"))[:2]))
