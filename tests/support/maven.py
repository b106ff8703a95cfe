"""A Maven repository in a folder, for tests to depend on."""

import hashlib
import io
import zipfile
from pathlib import Path

from tests.support.machine import write


def zipped(entries):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def needs(coordinates, **tags):
    """A <dependency>, from `group:artifact[:version]`."""
    tags = (
        dict(zip(("groupId", "artifactId", "version"), coordinates.split(":"), strict=False)) | tags
    )
    return f"<dependency>{''.join(f'<{t}>{v}</{t}>' for t, v in tags.items())}</dependency>"


class MavenFolder:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)

    def add(self, coordinates, *dependencies, packaging="jar", entries=None, more="", stamp=None):
        """Returns the main file. `more` goes into the POM."""
        group, artifact, version = coordinates.split(":")
        pom = (
            '<project xmlns="http://maven.apache.org/POM/4.0.0">'
            f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId>"
            f"<version>{version}</version><packaging>{packaging}</packaging>{more}"
            f"<dependencies>{''.join(dependencies)}</dependencies></project>"
        )
        home = f"{group.replace('.', '/')}/{artifact}"
        stem = f"{home}/{version}/{artifact}-{version.replace('SNAPSHOT', stamp or 'SNAPSHOT')}"
        main = f"{stem}.{packaging.replace('bundle', 'jar')}"
        self.put(main, zipped(entries or {"note": coordinates + (stamp or "")}))
        self.put(f"{stem}.pom", pom.encode())
        versions = (p.name for p in (self.folder / home).iterdir() if p.is_dir())
        self._metadata(
            home, f"<versions>{''.join(f'<version>{v}</version>' for v in versions)}</versions>"
        )
        if stamp:
            time, build = stamp.split("-")
            inner = f"<timestamp>{time}</timestamp><buildNumber>{build}</buildNumber>"
            self._metadata(f"{home}/{version}", f"<snapshot>{inner}</snapshot>")
        return self.folder / main

    def _metadata(self, folder, text):
        document = f"<metadata><versioning>{text}</versioning></metadata>"
        self.put(f"{folder}/maven-metadata.xml", document.encode())

    def put(self, path, data):
        write(self.folder, {path: data, f"{path}.sha1": hashlib.sha1(data).hexdigest()})
