"""With no maven-metadata.xml, tools find versions in the listing of a folder."""

import asyncio
import os

import pytest

from tests.support.consumers import resolve_with_ivy
from tests.support.machine import need, sh, write
from tests.web.test_sessions import BROWSER
from tests.web.test_views import MARKUP

POM = """<project><modelVersion>4.0.0</modelVersion><groupId>org.example</groupId>
<artifactId>tiny</artifactId><version>{}</version><packaging>aar</packaging></project>"""


@pytest.fixture
def repository(site):
    for version in ("1.0.0", "1.2.0", "2.0.0"):
        files = {f"tiny-{version}.pom": POM.format(version), f"tiny-{version}.aar": version}
        write(site.project.state / "maven/org/example/tiny" / version, files)
    return f"{site.url}/maven"


async def test_ivy_finds_the_newest_version(repository, tmp_path):
    got = await asyncio.to_thread(resolve_with_ivy, tmp_path, repository, "org.example:tiny:1.+")
    assert got.read_text() == "1.2.0"


@pytest.mark.heavy
async def test_gradle_finds_the_newest_version(repository, tmp_path):
    script = f"""
        repositories {{ ivy {{ artifactPattern(
            "{repository}/org/example/[module]/[revision]/[module]-[revision].[ext]")
            if (delegate.hasProperty("allowInsecureProtocol")) {{
                allowInsecureProtocol = true
                metadataSources {{ artifact() }}
            }}
        }} }}
        configurations {{ wanted }}
        dependencies {{ wanted "org.example:tiny:1.+@aar" }}
        task fetch(type: Copy) {{ from configurations.wanted; into "got" }}
    """
    app = write(tmp_path / "app", {"build.gradle": script, "settings.gradle": ""})
    env = os.environ | {"GRADLE_USER_HOME": str(tmp_path / "gradle")}
    await asyncio.to_thread(sh, need("gradle"), "--no-daemon", "fetch", cwd=app, env=env)
    assert [file.read_text() for file in app.glob("got/*")] == ["1.2.0"]


async def test_names_stay_text_in_a_browsers_listing(site):
    write(site.project.state / "maven" / MARKUP, {MARKUP: "", "a:b": ""})
    page = (await site.ask("GET", f"/maven/{MARKUP}/", headers=BROWSER)).body.decode()
    assert "&lt;i x=" in page
    assert "<i x=" not in page
    assert 'href="a%3Ab"' in page
