"""The HTTP client that publishers and notifiers share."""

import math
import os
import socket
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from yarl import URL

from agent import __version__, redact
from agent.errors import UsageError


def session(*, ca_file: Path | None = None, timeout: float) -> aiohttp.ClientSession:
    """`timeout` bounds each request as a whole. `ca_file` is trusted besides the system's CAs.

    The first use of each `ca_file` blocks, for tens of milliseconds.
    """
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=_trusting(ca_file) if ca_file else True),
        timeout=aiohttp.ClientTimeout(total=timeout),
        headers={"User-Agent": f"aar-agent/{__version__}"},
        cookie_jar=aiohttp.DummyCookieJar(),
        request_class=_ProxiedRequest,
    )


def proxy_for(url: URL) -> URL | None:
    """What `http_proxy`, `https_proxy` and `no_proxy` say, in either case of letters."""
    proxy = getproxies_environment().get(url.scheme)
    if not proxy or proxy_bypass(f"{url.host}:{url.port}"):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    redact.register_url(proxy, redact.Kind.PASSED_ON)
    with suppress(ValueError):
        if (parsed := URL(proxy)).scheme in ("http", "https") and parsed.host:
            return parsed
    raise _BadProxyError(f"{url.scheme}_proxy")


class _BadProxyError(aiohttp.InvalidURL):
    """Holds the variable's name, not its value."""


class _ProxiedRequest(aiohttp.ClientRequest):
    """aiohttp's own `trust_env` would also send the credentials in ~/.netrc."""

    def __init__(self, method: str, url: URL, **options: Any) -> None:
        options["proxy"] = proxy_for(url)
        super().__init__(method, url, **options)


def _trusting(ca_file: Path) -> ssl.SSLContext:
    try:
        return _context(ca_file.read_text("ascii", errors="ignore"))
    except (OSError, ValueError) as error:
        why = "no PEM certificate" if ca_file.is_file() else describe(error)
        raise UsageError(f"{ca_file}: {why}; set `ca_file` to the CA's PEM file.") from None


@lru_cache(maxsize=8)  # loading the system's certificates is slow
def _context(certificates: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(cadata=certificates)
    return context


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a `Retry-After` header asks for. The caller caps them."""
    value = headers.get("Retry-After", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            date = parsedate_to_datetime(value)
        except (ValueError, OverflowError):
            return None
        seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return max(0.0, seconds) if math.isfinite(seconds) else None


def describe(error: BaseException) -> str:
    """Why a request failed. aiohttp's own messages hold the URL, which may be a credential."""
    match error:
        case TimeoutError():
            return "no answer in time"
        case aiohttp.ClientConnectorCertificateError():
            why = getattr(error.certificate_error, "verify_message", "it is not valid")
            return f"the certificate is not trusted ({why}); for a private CA, set `ca_file`"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed; check that the server speaks https"
        case aiohttp.ClientProxyConnectionError():
            return f"cannot reach the proxy: {describe(error.os_error)}"
        case aiohttp.ClientConnectorError():
            return f"cannot connect: {describe(error.os_error)}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ClientResponseError():
            return "the answer is not valid HTTP"
        case _BadProxyError():
            return f"the variable {error.url} is not valid; write it as http://host:port"
        case aiohttp.InvalidURL():
            return "the URL is not valid"
        case socket.gaierror():
            return "the host name does not resolve"
        case OSError(errno=int(number)) if not isinstance(error, ssl.SSLError):
            return os.strerror(number).lower()
        case aiohttp.ClientConnectionError() | aiohttp.ClientPayloadError() | ConnectionError():
            return "the connection was cut"
    return type(error).__name__
