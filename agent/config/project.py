"""One [[project]] table."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from agent import redact
from agent.config.fields import (
    Duration,
    LocalPath,
    Model,
    Name,
    Secret,
    Size,
    SourcePath,
    matching,
    resolve,
)
from agent.config.notify import Notifier
from agent.config.pom import Dependency, Pom
from agent.config.publish import Target
from agent.model import DESKTOP_TARGETS

T = TypeVar("T")
# A lone string where a list is expected is a list of one.
Some = Annotated[tuple[T, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]

VERSION_PATTERN = r"(?!.*\.\.)[A-Za-z0-9][\w.+-]{0,99}"
Version = Annotated[str, matching(VERSION_PATTERN, 'write a version such as "1.0.0"')]
Group = Annotated[str, matching(r"[\w-]+(\.[\w-]+)*", 'write a Maven group, like "com.example"')]
JavaName = Annotated[
    str,
    matching(r"[A-Za-z_$][\w$]*(\.[A-Za-z_$][\w$]*)*", 'write a Java name, like "com.example.x"'),
]
_GIT_URL = re.compile(r"\w[\w+.-]*://.+|([\w.-]+@)?\w[\w.-]+:(?!:).+")


def _desktop_target(name: str) -> str:
    if name not in DESKTOP_TARGETS:
        raise ValueError(f"{name!r} is no desktop target; choose from {', '.join(DESKTOP_TARGETS)}")
    return name


DesktopTarget = Annotated[str, AfterValidator(_desktop_target)]


class Allow(Model):
    rule: str
    """The id of a gate rule whose findings no longer block publication."""
    path: str | None = None
    """Only for files in the AAR that match this glob."""
    symbol: str | None = None
    """Only for symbols that match this glob."""


def _bare_rule(value: Any) -> Any:
    return {"rule": value} if isinstance(value, str) else value


class Project(Model):
    name: Name
    """Names the project in URLs, logs and the state folder."""
    source: str
    """A folder or a git URL. An https URL may hold credentials."""
    ssh_key: LocalPath | None = None
    """The private key for an ssh source and its submodules. Default: ssh's own choice."""
    trigger: Literal["commit", "save"] | None = None
    """`save` also builds uncommitted edits. Default: `commit`; `save` for a folder without git."""
    branches: Some[str] | None = None
    """Globs. Default: a remote's HEAD; in a folder main, else master, else the current one."""
    tags: Some[str] = ()
    """Globs of the tags that publish releases. Tags that exist at first start are not built."""
    poll: Annotated[Duration, Field(gt=0)] = 60
    """How often to ask git what changed when nothing has woken the daemon."""
    hook_secret: Secret | None = None
    """Switches on `POST /hooks/<name>`."""
    forge: Literal["github", "gitlab", "gitea"] = "github"
    """How that hook is authenticated. Forgejo is `gitea`."""
    settings: LocalPath | None = None
    """A folder in which each `*.json` is a variant. Default: `settings`."""

    recipe: Literal["command", "cmake", "onnxruntime"] = "command"
    """How one ABI is built."""
    command: tuple[str, ...] = ()
    """The `command` recipe's program and arguments. No shell is involved."""
    cmake_dir: SourcePath = "."
    """The folder of the top CMakeLists.txt, inside the source, for the `cmake` recipe."""
    ignore: Some[str] = ()
    """gitignore patterns for files that are no input to the native build."""
    env: Some[str] = ()
    """Further environment variables that the build depends on. They join the fingerprint, and
    reach the build even when their names look secret."""
    compiler_cache: bool = True
    """Whether to use ccache or sccache, where one is installed."""
    jni_headers: bool = False
    """Whether the native build includes the headers of `javac -h`, found in `AAR_JNI_HEADERS`."""
    ndk: LocalPath | None = None
    """The NDK. Default: `ANDROID_NDK_HOME`, else the newest under the SDK."""
    sdk: LocalPath | None = None
    """The Android SDK. Default: `ANDROID_HOME`."""
    qnn: LocalPath | None = None
    """The QNN SDK, for the `onnxruntime` recipe. Default: `QNN_HOME`."""
    packager: Literal["auto", "builtin", "gradle"] = "auto"
    """For the `onnxruntime` recipe: `gradle` runs upstream's Gradle build, which `auto` does
    only for a tree that builds with telemetry."""
    upstream_build: bool = False
    """For the `onnxruntime` recipe: run build.py without the agent's CMake hook. Each ABI's build
    then runs Gradle, compiles the tests, and recompiles most of the tree for each commit."""

    java: Some[SourcePath] | None = None
    """Java source roots. These paths, and those down to `jars`, are inside the source."""
    headers: SourcePath | None = None
    """A folder to ship as `headers/`."""
    assets: SourcePath | None = None
    """A folder to ship as `assets/`."""
    manifest: SourcePath | None = None
    """An AndroidManifest.xml to ship in place of the generated one."""
    proguard: Some[SourcePath] = ()
    """Files of consumer rules, shipped after the generated keep rules."""
    jars: Some[SourcePath] = ()
    """Prebuilt jars to compile against and to ship."""
    java_release: Annotated[int, Field(ge=8)] = 8
    """The bytecode level, whatever the host's JDK."""
    android_jar: LocalPath | None = None
    """The android.jar to compile against. Default: from the SDK, when the sources need one."""
    loader: bool = False
    """Whether to generate `NativeLoader` and `NativeHandles` into the namespace."""
    prefab: bool = False
    """Whether to add a prefab package, for C++ consumers."""
    desktop: Some[DesktopTarget] = ()
    """Targets, such as `linux-x64`, to publish as `<artifact id>-desktop` too."""
    desktop_toolchains: dict[DesktopTarget, LocalPath] = Field(default={})
    """CMake toolchain files by desktop target. Default: the host's compiler, or zig."""

    group: Group | None = None
    """The Maven group. Only the `onnxruntime` recipe has a default."""
    artifact: Name | None = None
    """The artifact id, before `-<variant>`. Default: the recipe's own, else the project's name."""
    namespace: JavaName | None = None
    """The manifest's package. Default: the group and the artifact id."""
    version: Version | None = None
    """The version that the main branch is heading for."""
    version_file: SourcePath | None = None
    """A file in the source that holds that version. Default: `VERSION_NUMBER`."""
    dependencies: Some[Dependency] = ()
    """POM dependencies, as `group:artifact:version[@type]` or as tables."""
    pom: Pom | None = None
    """What else the POM says."""

    allow: Some[Annotated[Allow, BeforeValidator(_bare_rule, Allow | str)]] = ()
    """Gate rules that do not block publication, as ids or as tables."""
    size_budget: Size | None = None
    """A larger AAR is refused."""
    smoke_class: JavaName | None = None
    """A class whose `main` must succeed on the host's desktop JAR before publication."""
    check_command: tuple[str, ...] = ()
    """A program that must succeed before publication. It runs in a checkout of the commit, with
    the AAR's path as its last argument."""

    publish: tuple[Target, ...] = ()
    """Repositories to publish to, besides the embedded one."""
    notify: tuple[Notifier, ...] = ()
    """Whom to tell."""

    @property
    def folder(self) -> Path | None:
        """The source, unless it is remote."""
        return Path(self.source) if self.source.startswith("/") else None

    @field_validator("source")
    @classmethod
    def _folder_or_url(cls, value: str, info: ValidationInfo) -> str:
        if not value.strip():
            raise ValueError("is empty; write a folder or a git URL")
        if value.startswith("file:///"):
            return str(resolve(unquote(value.removeprefix("file://")), info))
        if _GIT_URL.fullmatch(value):
            redact.register_url(value)
            return value
        return str(resolve(value, info))

    @field_validator("trigger")
    @classmethod
    def _save_needs_a_folder(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value == "save" and not info.data.get("source", "/").startswith("/"):
            raise ValueError('"save" needs a folder as `source`; use "commit" for a git URL')
        return value

    @field_validator("settings")
    @classmethod
    def _default_settings(cls, value: Path | None, info: ValidationInfo) -> Path | None:
        if value is None and "folder" in (info.context or {}):
            return resolve("settings", info)
        return value

    @field_validator("command")
    @classmethod
    def _fits_the_recipe(cls, value: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        recipe = info.data.get("recipe")
        if recipe == "command" and not value:
            raise ValueError('is missing; add command = ["./build.sh"], or choose another recipe')
        if recipe not in ("command", None) and value:
            raise ValueError(f'the {recipe} recipe runs none; remove it, or set recipe = "command"')
        return value

    @field_validator("cmake_dir", "qnn", "packager", "upstream_build")
    @classmethod
    def _only_for_its_recipe(cls, value: Any, info: ValidationInfo) -> Any:
        recipe = "cmake" if info.field_name == "cmake_dir" else "onnxruntime"
        if value not in (None, False, "auto", ".") and info.data.get("recipe", recipe) != recipe:
            raise ValueError(f"only the {recipe} recipe uses this; remove it")
        return value

    @field_validator("group")
    @classmethod
    def _group_is_known(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None and info.data.get("recipe") in ("command", "cmake"):
            raise ValueError('is missing; add a Maven group, such as group = "com.example"')
        return value

    @field_validator("version_file")
    @classmethod
    def _one_version(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value and info.data.get("version"):
            raise ValueError("`version` is set too; remove one of them")
        return value

    @field_validator("smoke_class")
    @classmethod
    def _needs_a_desktop_jar(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value and info.data.get("desktop") == ():
            raise ValueError('runs on the desktop JAR; add desktop = ["linux-x64"]')
        return value

    @field_validator("publish")
    @classmethod
    def _never_as_upstream(
        cls, value: tuple[Target, ...], info: ValidationInfo
    ) -> tuple[Target, ...]:
        if info.data.get("group", "") is None and any(target.is_remote for target in value):
            raise ValueError(
                "a custom build must not pass for the official ONNX Runtime; "
                "set your own `group` to publish to a remote repository"
            )
        return value
