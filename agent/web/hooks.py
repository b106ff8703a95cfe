"""Push hooks. A genuine one only wakes the project's watcher, so its payload is never parsed."""

import base64
import hmac
from contextlib import suppress

from aiohttp import web

from agent.logs import log
from agent.web.access import same
from agent.web.control import CONTROL, Refusal, chunks_of, engine_of, reply

routes = web.RouteTableDef()
_LARGEST = 25 * 1024 * 1024  # GitHub sends nothing larger


@routes.post("/hooks/{project}")
async def hook(request: web.Request) -> web.Response:
    project = engine_of(request).config.project(request.match_info["project"])
    if project is None or project.hook_secret is None:
        raise Refusal(404, "There is no such hook. Check the project's name and its hook_secret.")
    secret = project.hook_secret.get_secret_value()
    if not (secret and await _PROOFS[project.forge](request, secret)):
        log.warning("refused a push hook", project=project.name, forge=project.forge)
        raise Refusal(
            401,
            f"The request is not signed as {project.forge} signs. Check the project's "
            "hook_secret and forge, and have the hook send application/json.",
        )
    request.app[CONTROL].wake(project.name)
    return reply({"ok": True}, 202)


async def _mac(request: web.Request, key: bytes, preamble: str = "") -> bytes:
    """The body streams through, so that a stranger's request takes no memory."""
    mac = hmac.new(key, preamble.encode(errors="replace"), "sha256")
    async for chunk in chunks_of(request, _LARGEST):
        mac.update(chunk)
    return mac.digest()


async def _github(request: web.Request, secret: str) -> bool:
    expected = (await _mac(request, secret.encode())).hex()
    return same(request.headers.get("X-Hub-Signature-256", ""), f"sha256={expected}")


async def _gitea(request: web.Request, secret: str) -> bool:
    given = request.headers.get("X-Gitea-Signature") or request.headers.get("X-Forgejo-Signature")
    return same(given or "", (await _mac(request, secret.encode())).hex())


async def _gitlab(request: web.Request, secret: str) -> bool:
    """Its secret token is sent as it is; its signing token signs as Standard Webhooks do."""
    headers, key = request.headers, secret.encode()
    if secret.startswith("whsec_"):
        with suppress(ValueError):
            key = base64.b64decode(secret.removeprefix("whsec_"), validate=True) or key
    preamble = f"{headers.get('webhook-id')}.{headers.get('webhook-timestamp')}."
    expected = f"v1,{base64.b64encode(await _mac(request, key, preamble)).decode()}"
    signed = any(same(given, expected) for given in headers.get("webhook-signature", "").split())
    return signed or same(headers.get("X-Gitlab-Token", ""), secret)


_PROOFS = {"github": _github, "gitlab": _gitlab, "gitea": _gitea}
