"""Where this machine's system and toolchains are: what every sandbox may read. All of it blocks."""

import glob
import os
import sys
from pathlib import Path

import agent
from agent.config.load import private_paths

# Each holds paths, divided by colons.
PLACE_VARIABLES = (
    *("ANDROID_HOME", "ANDROID_SDK_ROOT", "ANDROID_NDK", "ANDROID_NDK_HOME", "ANDROID_NDK_ROOT"),
    *("JAVA_HOME", "KOTLIN_HOME", "QNN_HOME", "VCPKG_INSTALLATION_ROOT", "GRADLE_RO_DEP_CACHE"),
    *("CC", "CXX", "AR", "LD", "RUSTC", "CMAKE_TOOLCHAIN_FILE", "CMAKE_PREFIX_PATH"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_LIBRARY_PATH"),
    *("PKG_CONFIG_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR"),
)
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib*", "/nix/store", "/sys/devices/system/cpu"),
    *("/etc/alternatives", "/etc/ld.so.*", "/etc/localtime", "/etc/os-release", "/etc/hosts"),
    *("/etc/nsswitch.conf", "/etc/java*", "/etc/ssl/certs", "/etc/crypto-policies"),
)
_FOR_THE_NETWORK = (
    *("/etc/resolv.conf", "/etc/services", "/etc/protocols", "/etc/ssl/openssl.cnf"),
    *("/etc/ssl/cert.pem", "/etc/ca-certificates", "/etc/pki/ca-trust", "/etc/pki/tls/certs"),
)


def places(network: bool) -> list[Path]:
    patterns = (*_SYSTEM, *(_FOR_THE_NETWORK if network else ()))
    found = [Path(path) for pattern in patterns for path in glob.glob(pattern)]
    named = (path for name in PLACE_VARIABLES for path in os.environ.get(name, "").split(":"))
    folders = [
        Path(path) for path in (*named, sys.prefix, sys.base_prefix, *agent.__path__) if path
    ]
    folders += [_installation(Path(path)) for path in os.get_exec_path()]
    # Beside these, cargo's folder holds the user's tokens.
    folders += [rustup_home(), *(cargo_home() / name for name in ("bin", "registry", "git"))]
    return found + [each for each in folders if each.is_absolute() and not _holds_home(each)]


def places_of(program: Path) -> list[Path]:
    """What a program that the configuration or a recipe names takes to run."""
    real = Path(os.path.realpath(program))
    venv = [top for top in program.parents[1:2] if (top / "pyvenv.cfg").is_file()]
    return [program, *venv, *([_installation(real.parent)] if real.parent.name == "bin" else [])]


def _installation(folder: Path) -> Path:
    """The folder above a `bin`, for its `lib` and `share`, unless people keep more in that one."""
    if folder.name != "bin":
        return folder
    top = folder.parent
    is_personal = _holds_home(top) or (top.name.startswith(".") and _holds_home(top.parent))
    is_private = any(path.is_relative_to(top) for path in private_paths)
    return folder if is_personal or is_private else top


def _holds_home(folder: Path) -> bool:
    return f"{os.path.expanduser('~')}/".startswith(os.path.join(folder, ""))


def cargo_home() -> Path:
    return Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))


def rustup_home() -> Path:
    return Path(os.environ.get("RUSTUP_HOME") or os.path.expanduser("~/.rustup"))


def rust_variables(home: Path, network: bool) -> dict[str, str]:
    """Without a network, cargo takes the crates that `cargo fetch` left on the machine."""
    rustup = {"RUSTUP_HOME": str(rustup_home())}
    if network:
        return rustup | {"CARGO_HOME": str(home / ".cargo")}
    return rustup | {"CARGO_HOME": str(cargo_home()), "CARGO_NET_OFFLINE": "true"}
