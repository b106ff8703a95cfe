"""Resolving an artifact with the real tools, from a file:// or loopback URL and nowhere else.

Each call starts from an empty cache in a new folder below `work`, and returns the file it got.
"""

import os
import tempfile
from pathlib import Path

from tests.support.machine import need, sh, write

_QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_EMPTY_ZIP = b"PK\5\6" + bytes(18)
_SYSTEM_REPOSITORY = "/usr/share/maven-repo"


def _folder(work):
    Path(work).mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="consumer-", dir=work))


def resolve_with_maven(work, url, coordinates, *, type="aar", classifier="", password=None):
    """`coordinates` is `group:artifact:version`, or a range. Any wrong checksum fails."""
    group, artifact, version = str(coordinates).split(":")
    plugins = Path(need(f"{_SYSTEM_REPOSITORY}/org/apache/maven/plugins/maven-dependency-plugin"))
    plugin = max(path.name for path in plugins.iterdir() if path.is_dir())
    strict = "<enabled>true</enabled><checksumPolicy>fail</checksumPolicy>"
    lax = "<checksumPolicy>ignore</checksumPolicy>"
    pom = f"""<project><modelVersion>4.0.0</modelVersion>
        <groupId>test</groupId><artifactId>consumer</artifactId><version>1</version>
        <repositories><repository><id>central</id><url>{url}</url>
            <releases>{strict}</releases><snapshots>{strict}</snapshots>
        </repository><repository><id>system</id><url>file://{_SYSTEM_REPOSITORY}</url>
            <releases>{lax}</releases><snapshots><enabled>false</enabled></snapshots>
        </repository></repositories>
        <pluginRepositories><pluginRepository><id>central</id><url>file://{_SYSTEM_REPOSITORY}</url>
            <releases>{lax}</releases></pluginRepository></pluginRepositories>
        <dependencies><dependency>
            <groupId>{group}</groupId><artifactId>{artifact}</artifactId>
            <version>{version}</version><type>{type}</type><classifier>{classifier}</classifier>
        </dependency></dependencies></project>"""
    secret = f"<username>anyone</username><password>{password}</password>"
    login = f"<server><id>central</id>{secret}</server>"
    settings = f"<settings><servers>{login if password else ''}</servers></settings>"
    folder = write(_folder(work), {"pom.xml": pom, "settings.xml": settings})
    # Debian's plugin declares JUnit without using it, and its package does not install it.
    write(folder, {"cache/junit/junit/4.x/junit-4.x.jar": _EMPTY_ZIP})
    sh(
        *(need("mvn"), "-B", "-q", "-o", "-s", "settings.xml", "-gs", "settings.xml"),
        *("-Daether.offline.hosts=127.0.0.1", "-Daether.offline.protocols=file"),
        *(f"-Dmaven.repo.local={folder / 'cache'}", f"-DoutputDirectory={folder / 'got'}"),
        f"org.apache.maven.plugins:maven-dependency-plugin:{plugin}:copy-dependencies",
        cwd=folder,
        env=os.environ | {"MAVEN_OPTS": " ".join(_QUICK_JVM)},
    )
    [file] = (folder / "got").glob(f"{artifact}-*.{type}")
    return file


def resolve_with_ivy(work, url, coordinates, *, type="aar"):
    """The version may be dynamic, such as `1.+` or `latest.release`."""
    group, artifact, version = str(coordinates).split(":")
    folder = _folder(work)
    settings = f"""<ivysettings><settings defaultResolver="it"/>
        <caches defaultCacheDir="{folder / "cache"}"/>
        <resolvers><ibiblio name="it" m2compatible="true" root="{url}"/></resolvers>
        </ivysettings>"""
    write(folder, {"settings.xml": settings})
    sh(
        *(need("java"), *_QUICK_JVM, "-jar", need("/usr/share/java/ivy.jar")),
        *("-settings", "settings.xml", "-dependency", group, artifact, version),
        *("-confs", "default", "-retrieve", "got/[artifact]-[revision].[ext]"),
        cwd=folder,
    )
    [file] = (folder / "got").glob(f"{artifact}-*.{type}")
    return file
