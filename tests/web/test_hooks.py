import hmac
import urllib.request
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from tests.support.project import Project, git
from tests.support.receiver import SECRET

PUSH = b'{"ref": "refs/heads/main", "repository": {"clone_url": "/not/the/source"}}'
DELETION = b'{"ref": "refs/heads/old", "deleted": true, "head_commit": null}'


def mac(body, secret):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def github(body, secret=SECRET):
    return {"X-Hub-Signature-256": f"sha256={mac(body, secret)}"}


def gitea(body, secret=SECRET):
    return {"X-Gitea-Signature": mac(body, secret)}


def forgejo(body, secret=SECRET):
    return {"X-Forgejo-Signature": mac(body, secret)}


def gitlab(body, secret=SECRET):
    return {"X-Gitlab-Token": secret}


def gitlab_signed(body, secret=SECRET):
    now = datetime.now(UTC)
    signature = Webhook(secret).sign("id", now, body.decode())
    stamp = str(int(now.timestamp()))
    return {"webhook-id": "id", "webhook-timestamp": stamp, "webhook-signature": signature}


FORGES = {github: "github", gitea: "gitea", forgejo: "gitea"}
FORGES |= {gitlab: "gitlab", gitlab_signed: "gitlab"}


@pytest.mark.parametrize("sign", FORGES)
async def test_only_the_configured_forges_proof_wakes_the_project(serve, sign):
    hook = f'hook_secret = "{SECRET}"\nforge = "{FORGES[sign]}"'
    site = await serve('public_url = "https://ci.example.org"', project=hook)
    wrong = [{}, sign(PUSH, "whsec_b3RoZXI="), dict.fromkeys(sign(PUSH), "")]
    wrong += [dict.fromkeys(sign(PUSH), "é"), *([] if sign is gitlab else [sign(PUSH + b" ")])]
    wrong += [other(PUSH) for other in FORGES if FORGES[other] != FORGES[sign]]
    for headers in wrong:
        assert await site.status("POST", "/hooks/tiny", data=PUSH, headers=headers) == 401
    assert site.woken == []

    bodies = [PUSH, PUSH, DELETION, b'{"zen": "ping"}', b"payload=%7B%7D", b""]
    for body in bodies:
        assert await site.status("POST", "/hooks/tiny", data=body, headers=sign(body)) == 202
    assert site.woken == ["tiny"] * len(bodies)


async def test_a_hook_is_off_without_a_secret(site):
    for path in ("/hooks/tiny", "/hooks/other"):
        assert await site.status("POST", path, data=PUSH, headers=github(PUSH, "")) == 404


async def test_a_large_body_passes_and_an_oversized_one_is_refused(serve):
    site, megabyte = await serve(project=f'hook_secret = "{SECRET}"'), bytes(2**20)

    async def stream(count):
        for _ in range(count):
            yield megabyte

    headers = github(megabyte * 26)
    assert await site.status("POST", "/hooks/tiny", data=stream(26), headers=headers) == 413
    declared = headers | {"Content-Length": str(26 * 2**20)}
    assert await site.status("POST", "/hooks/tiny", data=stream(26), headers=declared) == 413
    assert site.woken == []
    headers = github(megabyte * 25)
    assert await site.status("POST", "/hooks/tiny", data=stream(25), headers=headers) == 202


def test_a_hook_has_the_configured_remote_fetched_once(tmp_path):
    project, remote = Project(tmp_path), tmp_path / "remote.git"
    git(tmp_path, "clone", "-q", "--bare", project.source, remote)
    project.configure(f'hook_secret = "{SECRET}"\npoll = "1h"', source=remote.as_uri())
    with project.daemon() as daemon:
        daemon.wait()
        commit = project.commit()
        project.git("push", "-q", remote, "main")
        for body in (PUSH, PUSH, DELETION):
            hook = urllib.request.Request(f"{daemon.url}/hooks/tiny", body, github(body))
            urllib.request.urlopen(hook).close()
        daemon.wait(commit=commit)
        assert len(daemon.runs()) == 2
