import html
import os
import re
from pathlib import Path

import pytest

from tests.support.consumers import resolve_with_maven
from tests.support.machine import need, sh, write
from tests.support.project import Project
from tests.support.servers import fetch
from tests.web.conftest import READ_TOKEN

FETCH = """
tasks.register<Copy>("fetch") {
    from(configurations.runtimeClasspath)
    into("got")
}
"""


@pytest.mark.heavy
def test_gradle_with_the_pages_snippet_and_maven_resolve_with_the_read_token(tmp_path):
    gradle = need("gradle")
    project = Project(tmp_path, server=f'read_token = "{READ_TOKEN}"')
    with project.daemon() as daemon:
        published = Path(daemon.wait()["artifact"]["path"])
        assert fetch(f"{daemon.url}/maven/")[0] == 401
        _, overview = fetch(daemon.url, headers={"Authorization": f"Bearer {READ_TOKEN}"})
        snippet = html.unescape(re.search(r"<pre.*?>(.*?)</pre>", overview.decode(), re.S)[1])
        script = f"plugins {{ `java-library` }}\n{snippet}{FETCH}"
        app = write(tmp_path / "app", {"build.gradle.kts": script, "settings.gradle.kts": ""})
        env = os.environ | {"GRADLE_USER_HOME": str(tmp_path / "gradle")}
        env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # only for speed
        sh(gradle, "--no-daemon", f"-PaarAgentToken={READ_TOKEN}", "fetch", cwd=app, env=env)
        assert [file.read_bytes() for file in app.glob("got/*.aar")] == [published.read_bytes()]
        wanted = (tmp_path, f"{daemon.url}/maven", "org.example:tiny:1.0.0-SNAPSHOT")
        got = resolve_with_maven(*wanted, password=READ_TOKEN)
        assert got.read_bytes() == published.read_bytes()
        with pytest.raises(AssertionError, match="401"):
            resolve_with_maven(*wanted, password="another")
        daemon.request("/api/pause", {})  # with the generated token
        assert daemon.request("/api/status")["paused"]
    assert READ_TOKEN not in daemon.log
