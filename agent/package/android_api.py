"""Android's own classes, and the SDK's tools. All of it blocks."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from agent.errors import PackageError

GET_ANDROID_JAR = (
    "Set `android_jar`, or point ANDROID_HOME at an SDK that has a platform "
    "(sdkmanager 'platforms;android-34')."
)
# The packages that android.jar has and a JDK lacks.
ANDROID_PACKAGES = r"\b(?:android|dalvik|javax\.microedition|org\.(?:json|xmlpull|apache\.http))\b"


@dataclass(frozen=True)
class AndroidApi:
    jar: Path
    has_java: bool  # `java.*` comes from it, and not from the JDK
    advice: str | None = None  # for a compiler's error, where a newer platform was asked for


def find_android_jar(named: Path | None, sdk: Path | None, level: int) -> Path | None:
    """The one that was named, else the SDK's for that API level, else the SDK's newest."""
    if named and not named.is_file():
        raise PackageError(f"`android_jar` names {named}, which is no file. Correct the path.")
    if named or not sdk:
        return named

    def rank(jar: Path) -> tuple[bool, list[int], str]:
        return numbers_of(jar) == [level], numbers_of(jar), jar.parent.name

    return max(sdk.absolute().glob("platforms/android-*/android.jar"), key=rank, default=None)


def find_build_tool(name: str, sdk: Path | None) -> Path | None:
    """From the SDK's newest build tools, else from PATH."""
    installed = sdk.absolute().glob(f"build-tools/*/{name}") if sdk else ()
    found = max(installed, key=numbers_of, default=None) or shutil.which(name)
    return Path(found).absolute() if found else None


def numbers_of(path: Path) -> list[int]:
    """The version of a platform or of build tools, by a file in their folder."""
    return [int(number) for number in re.findall(r"\d+", path.parent.name)]
