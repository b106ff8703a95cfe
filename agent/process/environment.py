"""What child processes inherit: everything but secrets and the daemon's own wiring."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from agent import redact
from agent.config.load import referenced_variables
from agent.model import Isolation
from agent.process.installed import PLACE_VARIABLES

# Set to the state folder in every child, so that a restart can find what a crash left running.
OWNER = "AAR_AGENT_OWNER"

COMPILER_VARIABLES = (
    *("CC", "CXX", "AR", "LD", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "ASFLAGS", "ASMFLAGS", "LDFLAGS"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
    *("CMAKE_GENERATOR", "CMAKE_PREFIX_PATH", "CMAKE_TOOLCHAIN_FILE", "SOURCE_DATE_EPOCH"),
    *("ANDROID_HOME", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "JAVA_HOME", "QNN_HOME"),
    *("VCPKG_INSTALLATION_ROOT", "RUSTFLAGS", "RUSTUP_TOOLCHAIN"),
)
_ALWAYS_NEEDED = {*COMPILER_VARIABLES, "HOME", "PATH", "TMPDIR", "USER", "LOGNAME"}
_OURS = re.compile(
    r"AAR_AGENT_TOKEN|CREDENTIALS_DIRECTORY|NOTIFY_SOCKET|WATCHDOG_\w+|MAKEFLAGS|MFLAGS|MAKELEVEL"
    r"|GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|PREFIX|NAMESPACE)"
)
_LOOKS_SECRET = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SIGNING)_?KEY)"
    r"(_|$)",
    re.IGNORECASE,
)
# Too many harmless names end like these to withhold them all, but their values can be masked.
_MAY_BE_SECRET = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|_(PAT|AUTH|KEY|PASS))$", re.IGNORECASE)
# A sandbox gets only what compilers and build tools read.
_FOR_A_SANDBOX = re.compile(
    "|".join((*COMPILER_VARIABLES, *PLACE_VARIABLES, OWNER, "PATH|USER|LOGNAME|TERM|TZ|LANG"))
    + r"|(LC|APP|NDK|ORT|BINDGEN|RUSTC|CARGO_(BUILD|PROFILE|TARGET|ENCODED))_\w+|GNUMAKE"
    r"|(TARGET_)?(C|CXX)FLAGS\S*|CCACHE_(MAXSIZE|SLOPPINESS|COMPILERCHECK)"
)
_PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)
_URL_WITH_LOGIN = re.compile(r"[A-Za-z][\w+]{0,20}://[^/\s]+@")


class Reason(StrEnum):
    """Why a variable is withheld."""

    OURS = "it is meant for aar-agent's own process"
    NAME = "its name looks secret, and `env` does not list it"
    VALUE = "it holds a secret of the configuration"
    UNTRUSTED = "it may hold a secret, and this is a pull request"
    SANDBOX = "the sandbox gets only the tools' own variables, and those that `env` lists"


_ADVICE = {
    Reason.OURS: "Remove it from `env`, and set it in the build's own script.",
    Reason.VALUE: "Take the secret out of it, or give the build a credential of its own.",
}


@dataclass(frozen=True)
class BuildEnvironment:
    variables: Mapping[str, str]
    withheld: Mapping[str, Reason]
    missed: tuple[str, ...]  # those of the withheld that the build probably wants

    @property
    def warnings(self) -> list[str]:
        reasons = {name: self.withheld[name] for name in self.missed}
        return [
            f"Builds do not get the variable {name}, because {reason}. {_ADVICE[reason]}"
            for name, reason in reasons.items()
        ]


def inherited(keep: Collection[str] = ()) -> dict[str, str]:
    """This process's environment for a helper. `keep` names variables that only look secret."""
    return {name: value for name, value in os.environ.items() if not _reason(name, value, keep)}


def for_build(keep: Collection[str], isolation: Isolation | None = None) -> BuildEnvironment:
    """The same for a project's commands. The secrets that they do get are masked from now on."""
    variables, withheld = {}, {}
    for name, value in sorted(os.environ.items()):
        if isolation and not (name in keep or _enters_sandbox(name, isolation)):
            withheld[name] = Reason.SANDBOX
        elif reason := _reason(name, value, keep):
            withheld[name] = reason
        elif isolation and not isolation.trusted and _may_hold_secret(name, value):
            withheld[name] = Reason.UNTRUSTED
        else:
            variables[name] = value
            _mask_secrets_in(name, value)
    missed = tuple(name for name, reason in withheld.items() if _is_missed(name, reason, keep))
    return BuildEnvironment(variables, withheld, missed)


def _enters_sandbox(name: str, isolation: Isolation) -> bool:
    if _PROXY.fullmatch(name):
        return isolation.network
    return bool(_FOR_A_SANDBOX.fullmatch(name)) and not _MAY_BE_SECRET.search(name)


def _may_hold_secret(name: str, value: str) -> bool:
    has_login = "@" in value if _PROXY.fullmatch(name) else _URL_WITH_LOGIN.search(value)
    return bool(has_login or _LOOKS_SECRET.search(name) or _MAY_BE_SECRET.search(name))


def _is_missed(name: str, reason: Reason, keep: Collection[str]) -> bool:
    """Nobody is surprised that a variable which exists to carry a secret is withheld."""
    if reason in (Reason.UNTRUSTED, Reason.SANDBOX):
        return False
    carries_secret = name in referenced_variables or _LOOKS_SECRET.search(name)
    return name in keep or name in _ALWAYS_NEEDED or (reason is Reason.VALUE and not carries_secret)


def _reason(name: str, value: str, keep: Collection[str]) -> Reason | None:
    if _OURS.fullmatch(name):
        return Reason.OURS
    if redact.reveals_secret(value):
        return Reason.VALUE
    if name in keep or name in _ALWAYS_NEEDED:
        return None
    if _LOOKS_SECRET.search(name):
        return Reason.NAME
    return Reason.VALUE if _holds_login(name, value) else None


def _holds_login(name: str, value: str) -> bool:
    """A URL's lone user name counts only in a URL, and in the variable that it was read from."""
    return any(
        f"://{user}@" in value or (name in referenced_variables and value.strip() == user)
        for user in redact.user_names()
    )


def _mask_secrets_in(name: str, value: str) -> None:
    # A switch such as USE_TOKEN=true holds none, and masking it would garble every log.
    is_likely = _LOOKS_SECRET.search(name) or (_MAY_BE_SECRET.search(name) and len(value) >= 8)
    if is_likely and value.lower() not in ("true", "false"):
        redact.register(value, redact.Kind.PASSED_ON)
    if name.lower().endswith("_proxy") and "://" not in value:
        value = f"http://{value}"
    for url in _URL_WITH_LOGIN.findall(value):
        redact.register_url(url, redact.Kind.PASSED_ON)
