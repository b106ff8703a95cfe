"""The secrets that this process knows, and keeping them out of text.

One registry serves the whole process, and only grows: a secret that a reload replaced may
still be in the output of a build that started before it.
"""

import re
from urllib.parse import unquote, urlsplit

MASK = "***"
_SHORTEST = 4  # masking anything shorter would garble every log and hide nothing
_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
_secrets: tuple[str, ...] = ()


def register(secret: str) -> None:
    global _secrets
    # Each line as well: tools print a key file line by line.
    forms = {form.strip() for form in (secret, *secret.splitlines())}
    known = {*_secrets, *(form for form in forms if len(form) >= _SHORTEST)}
    _secrets = tuple(sorted(known, key=len, reverse=True))


def register_url(url: str) -> None:
    """Register the password in a URL, or its user name where that stands alone as a token."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    lone_user = parts.username if parts.scheme.startswith("http") else None
    if credential := parts.password or lone_user:
        register(credential)
        register(unquote(credential))


def without_credentials(url: str) -> str:
    return _USERINFO.sub("", url)


def mask(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return _USERINFO.sub(f"{MASK}@", text)


def reveals_secret(value: str) -> bool:
    """Whether a variable holds a secret. A short one may be part of a word or path by chance."""
    return any(
        secret in value
        and (len(secret) >= 8 or re.search(rf"(?<![\w/.-]){re.escape(secret)}(?![\w/.-])", value))
        for secret in _secrets
    )


class StreamMask:
    """Masks a stream of bytes, holding back only an ending that could begin a secret."""

    def __init__(self) -> None:
        self._secrets = [secret.encode(errors="surrogateescape") for secret in _secrets]
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        cut = self._safe_length(data)
        self._held = data[cut:]
        return self._masked(data[:cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._masked(held)

    def _masked(self, data: bytes) -> bytes:
        for secret in self._secrets:
            if secret in data:
                data = data.replace(secret, MASK.encode())
        return data

    def _safe_length(self, data: bytes) -> int:
        cut = len(data)
        for secret in self._secrets:
            for start in range(max(0, len(data) - len(secret) + 1), cut):
                if data[start] == secret[0] and secret.startswith(data[start:]):
                    cut = start
                    break
        # The cut must not split a whole secret whose ending also begins one.
        for secret in self._secrets:
            start = data.find(secret, max(0, cut - len(secret) + 1), cut + len(secret) - 1)
            if 0 <= start < cut:
                cut = start
        return cut
