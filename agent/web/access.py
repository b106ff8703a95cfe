"""Who may read, and who may change anything.

`read_token` can only read, and so can the cookie of a browser that has signed in. Browsers send
cookies to every port of a host, and with other sites' requests, so a change always needs the main
token itself, in a header.

A page cannot delete that cookie, which scripts may not touch. So to sign out while the daemon is
away it sets a second one, the sign-out mark, and the first request with both ends the session.
"""

import base64
import hmac
import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from aiohttp import web

from agent.config.root import Server
from agent.runs.engine import Engine
from agent.web.control import Refusal
from agent.web.sessions import LIFETIME, Sessions


def same(given: str, secret: str) -> bool:
    """Compare in constant time. An empty secret matches nothing."""
    return bool(secret) and hmac.compare_digest(_bytes(given), _bytes(secret))


def has_bearer_token(request: web.Request, token: str) -> bool:
    """Whether the request has `Authorization: Bearer <token>`."""
    return same(_credentials(request, "bearer"), token)


def reading_is_open(server: Server) -> bool:
    return server.public or (server.on_loopback and not (server.public_url or server.read_token))


class Access:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._generated: str | None = None
        self.sessions = Sessions(engine)

    @property
    def token(self) -> str:
        if configured := self._engine.config.server.token:
            return configured.get_secret_value()
        self._generated = self._generated or self._engine.state.token()
        return self._generated

    @property
    def _readers(self) -> list[str]:
        """The tokens that may read."""
        limited = self._engine.config.server.read_token
        return [self.token, *([limited.get_secret_value().strip()] if limited else [])]

    def check(self, request: web.Request) -> None:
        if self.sign_out_mark in request.cookies:
            self._end_session(request)
        # As the router sees it: `path` would also decode an escaped slash.
        path, server = request.rel_url.raw_path, self._engine.config.server
        if path == "/healthz" or path.startswith("/hooks/"):
            return
        if server.on_loopback and not _is_ours(request.headers.get("Host", "localhost"), server):
            raise Refusal(
                403,
                "This daemon listens on loopback, and the request names another host. "
                "If it came through a proxy, set server.public_url to the proxy's address.",
            )
        bearer = self._bearer(request)
        if request.method in ("GET", "HEAD"):
            if not (path.startswith("/static/") or bearer or self._may_read_otherwise(request)):
                raise Refusal(401, "Send the token as a Bearer token, or as Basic's password.")
        elif not (bearer or path == "/sign-out"):
            raise Refusal(401, "This needs the header `Authorization: Bearer <token>`.")
        elif path not in ("/sign-in", "/sign-out") and bearer != self.token:
            raise Refusal(401, "server.read_token can only read. This needs the main token.")
        elif _is_cross_site(request, server):
            raise Refusal(403, "Another site's page may not post to this daemon.")

    async def sign_in(self, request: web.Request, response: web.Response) -> None:
        self._end_session(request)  # or a copy of the replaced cookie would outlive a sign-out
        value = secrets.token_urlsafe(32)
        await self.sessions.begin(_session_key(self._bearer(request), value))
        response.set_cookie(
            self._cookie,
            value,
            max_age=LIFETIME,
            httponly=True,
            samesite="Lax",  # so that a link from chat opens signed in
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        if self.sign_out_mark in request.cookies:
            response.del_cookie(self.sign_out_mark)

    async def sign_out(self, request: web.Request, response: web.Response) -> None:
        self._end_session(request)
        await self._engine.journal.flush()
        response.del_cookie(self._cookie)
        response.del_cookie(self.sign_out_mark)

    def session_of(self, request: web.Request) -> str | None:
        """The key of the request's session, if it has one that still holds."""
        value = request.cookies.get(self._cookie)
        keys = (_session_key(token, value) for token in self._readers if value)
        return next((key for key in keys if key in self.sessions), None)

    def _end_session(self, request: web.Request) -> None:
        if key := self.session_of(request):
            self.sessions.end(key)

    def _bearer(self, request: web.Request) -> str:
        """Which of our tokens the request bears. Empty for none."""
        return next((token for token in self._readers if has_bearer_token(request, token)), "")

    def _may_read_otherwise(self, request: web.Request) -> bool:
        return (
            reading_is_open(self._engine.config.server)
            or any(same(_basic_password(request), token) for token in self._readers)
            or self.session_of(request) is not None
        )

    @property
    def sign_out_mark(self) -> str:
        return f"{self._cookie}-signed-out"

    @property
    def _cookie(self) -> str:
        """Two daemons on one host must not sign each other out."""
        return f"aar-agent-{self._engine.config.server.port}"


ACCESS = web.AppKey("access", Access)


def _session_key(token: str, cookie: str) -> str:
    """Made with the token that signed in, so that changing that token ends its sessions.

    Only the key is stored, so the database holds no cookie.
    """
    return hmac.digest(_bytes(token), _bytes(f"session {cookie}"), "sha256").hex()


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _credentials(request: web.Request, scheme: str) -> str:
    given, _, credentials = request.headers.get("Authorization", "").partition(" ")
    return credentials.strip() if given.lower() == scheme else ""


def _basic_password(request: web.Request) -> str:
    try:
        return base64.b64decode(_credentials(request, "basic")).decode().partition(":")[2]
    except ValueError:
        return ""


def _is_ours(host: str, server: Server) -> bool:
    """Stops DNS rebinding: a site can point its name at 127.0.0.1, but `Host` still shows it."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        named = ("localhost", urlsplit(server.public_url or "").hostname)
        return name in named or ipaddress.ip_address(name).is_loopback
    return False


def _is_cross_site(request: web.Request, server: Server) -> bool:
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    ours = (request.host, urlsplit(server.public_url or "").netloc or request.host)
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] not in ours
