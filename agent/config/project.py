"""The keys of a [[project]] table that no recipe or part owns."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from agent import redact
from agent.config.fields import (
    Duration,
    LocalPath,
    Model,
    Name,
    Secret,
    Size,
    Some,
    SourcePath,
    matching,
    resolve,
)
from agent.config.notify import Notifier
from agent.config.pom import Dependency, Pom
from agent.config.publish import Target

VERSION_PATTERN = r"(?!.*\.\.)[A-Za-z0-9][\w.+-]{0,99}"
Version = Annotated[str, matching(VERSION_PATTERN, 'write a version such as "1.0.0"')]
Group = Annotated[str, matching(r"[\w-]+(\.[\w-]+)*", 'write a Maven group, like "com.example"')]
JavaName = Annotated[
    str,
    matching(r"[A-Za-z_$][\w$]*(\.[A-Za-z_$][\w$]*)*", 'write a Java name, like "com.example.x"'),
]
# Marks a key that says where and when to look, or whom to tell. A change to it builds nothing.
NOT_BUILT = Field(exclude=True)
_GIT_URL = re.compile(r"\w[\w+.-]*://.+|([\w.-]+@)?\w[\w.-]+:(?!:).+")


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
    source: Annotated[str, NOT_BUILT]
    """A folder or a git URL. An https URL may hold credentials."""
    ssh_key: Annotated[LocalPath | None, NOT_BUILT] = None
    """The private key for an ssh source and its submodules. Default: ssh's own choice."""
    trigger: Literal["commit", "save"] | None = None
    """`save` also builds uncommitted edits. Default: `commit`; `save` for a folder without git."""
    branches: Annotated[Some[str] | None, NOT_BUILT] = None
    """Globs. Default: a remote's HEAD; in a folder main, else master, else the current one."""
    tags: Annotated[Some[str], NOT_BUILT] = ()
    """Globs of the tags that publish releases. Tags made before they were watched are not built."""
    tag_prefix: Annotated[str | None, NOT_BUILT] = None
    """What a tag loses to become a version, such as `bar-`. Default: a `v` before a digit."""
    pull_requests: Annotated[bool, NOT_BUILT] = False
    """Whether to build pull requests: always in the sandbox, and only for the embedded
    repository, as `pr-N-SNAPSHOT`."""
    poll: Annotated[Duration, Field(gt=0), NOT_BUILT] = 60
    """How often to ask git what changed when nothing has woken the daemon."""
    hook_secret: Annotated[Secret | None, NOT_BUILT] = None
    """Switches on `POST /hooks/<name>`."""
    forge: Annotated[Literal["github", "gitlab", "gitea"], NOT_BUILT] = "github"
    """How that hook is authenticated. Forgejo is `gitea`."""
    settings: LocalPath | None = None
    """A folder in which each `*.json` is a variant. Default: `settings`."""

    recipe: str = "command"
    """How one ABI is built."""
    module: SourcePath | None = None
    """A Gradle library module's folder. Its `src/main` and `src/release` supply whichever of
    `java`, `manifest`, `res`, `assets`, `jni_libs`, `aidl` and `java_resources` are not set."""
    not_from_module: Some[str] = ()
    """What `module` has and the AAR knowingly lacks, by the names that a failed run gives."""
    ignore: Some[str] = ()
    """gitignore patterns for files that are no input to the native build."""
    env: Some[str] = ()
    """Further environment variables that the build depends on. They join the fingerprint, and
    reach the build even when their names look secret."""
    compiler_cache: bool = True
    """Whether to use ccache or sccache, where one is installed."""
    sandbox: Annotated[bool, NOT_BUILT] = False
    """Whether all that runs the project's code is confined by bubblewrap."""
    network: Annotated[bool, NOT_BUILT] = False
    """Whether the sandbox has the machine's network."""
    sandbox_paths: Annotated[Some[LocalPath], NOT_BUILT] = ()
    """Further files and folders that the sandbox may read."""
    jni_headers: bool = False
    """Whether the native build includes the headers of `javac -h`, found in `AAR_JNI_HEADERS`."""
    ndk: LocalPath | None = None
    """The NDK. Default: `ANDROID_NDK_HOME`, else the newest under the SDK."""
    sdk: LocalPath | None = None
    """The Android SDK. Default: `ANDROID_HOME`."""

    group: Group | None = None
    """The Maven group. Required, unless the recipe has a default."""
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
    license_files: Some[SourcePath] | None = None
    """The files to publish beside the AAR as its licences and notices; `[]` for none. Default:
    those with well-known names, such as `LICENSE` and `NOTICE.md`."""

    allow: Some[Annotated[Allow, BeforeValidator(_bare_rule, Allow | str)]] = ()
    """Gate rules that do not block publication, as ids or as tables."""
    size_budget: Size | None = None
    """A larger AAR is refused."""
    check_command: tuple[str, ...] = ()
    """A program that must succeed before publication. It runs in a checkout of the commit, with
    the AAR's path as its last argument."""

    publish: Annotated[tuple[Target, ...], NOT_BUILT] = ()
    """Repositories to publish to, besides the embedded one."""
    notify: Annotated[tuple[Notifier, ...], NOT_BUILT] = ()
    """Whom to tell."""

    @property
    def folder(self) -> Path | None:
        """The source, unless it is remote."""
        return Path(self.source) if self.source.startswith("/") else None

    @property
    def uses_sandbox(self) -> bool:
        return self.sandbox or self.pull_requests

    def private_paths(self) -> list[Path | None]:
        """What no sandbox may see."""
        folders = (Path(target.url) for target in self.publish if target.kind == "folder")
        keys = (target.gpg_home for target in self.publish)
        return [self.folder, self.settings, self.ssh_key, *folders, *keys]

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

    @field_validator("network", "sandbox_paths")
    @classmethod
    def _need_a_sandbox(cls, value: object, info: ValidationInfo) -> object:
        if value and not (info.data.get("sandbox", True) or info.data.get("pull_requests", True)):
            raise ValueError(
                "applies only to the sandbox; set `sandbox` or `pull_requests`, or remove it"
            )
        return value

    @field_validator("sandbox_paths")
    @classmethod
    def _leave_the_sandbox_its_own(cls, value: tuple[Path, ...]) -> tuple[Path, ...]:
        for path in value:
            if str(path.resolve()) in ("/", "/dev", "/tmp") or path.is_relative_to("/proc"):
                raise ValueError(f"the sandbox has a {path} of its own; name a narrower folder")
        return value

    @field_validator("settings")
    @classmethod
    def _default_settings(cls, value: Path | None, info: ValidationInfo) -> Path | None:
        if value is None and "folder" in (info.context or {}):
            return resolve("settings", info)
        return value

    @field_validator("version_file")
    @classmethod
    def _one_version(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value and info.data.get("version"):
            raise ValueError("`version` is set too; remove one of them")
        return value

    @field_validator("dependencies")
    @classmethod
    def _have_versions(cls, value: tuple[Dependency, ...]) -> tuple[Dependency, ...]:
        has_bom = any(each.is_bom for each in value)
        for each in value:
            if not each.version and (each.is_bom or not has_bom):
                raise ValueError(f'{each} has no version; add one, or a BOM with scope = "import"')
        return value

    @field_validator("publish")
    @classmethod
    def _never_as_upstream(
        cls, value: tuple[Target, ...], info: ValidationInfo
    ) -> tuple[Target, ...]:
        if info.data.get("group", "") is None and any(target.is_remote for target in value):
            raise ValueError(
                "under the recipe's default group, a custom build would pass for the official; "
                "set your own `group` to publish to a remote repository"
            )
        return value
