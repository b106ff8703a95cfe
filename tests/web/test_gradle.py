import html
import os
import re
from pathlib import Path

import pytest

from tests.support.machine import free_port, need, sh, write
from tests.support.project import Project
from tests.support.servers import fetch

FETCH = """
tasks.register<Copy>("fetch") {
    from(configurations.runtimeClasspath)
    into("got")
}
"""


@pytest.mark.heavy
def test_gradle_resolves_with_the_pages_snippet_and_the_token(tmp_path):
    gradle, port = need("gradle"), free_port()
    project = Project(tmp_path, port=port, server=f'public_url = "http://127.0.0.1:{port}"')
    with project.daemon() as daemon:
        published = Path(daemon.wait()["artifact"]["path"])
        assert fetch(f"{daemon.url}/maven/")[0] == 401
        _, overview = fetch(daemon.url, headers={"Authorization": f"Bearer {daemon.token}"})
        snippet = html.unescape(re.search(r"<pre.*?>(.*?)</pre>", overview.decode(), re.S)[1])
        script = f"plugins {{ `java-library` }}\n{snippet}{FETCH}"
        app = write(tmp_path / "app", {"build.gradle.kts": script, "settings.gradle.kts": ""})
        env = os.environ | {"GRADLE_USER_HOME": str(tmp_path / "gradle")}
        sh(gradle, "--no-daemon", f"-PaarAgentToken={daemon.token}", "fetch", cwd=app, env=env)
        assert [file.read_bytes() for file in app.glob("got/*.aar")] == [published.read_bytes()]
