"""The secrets that this process knows, and keeping them out of text.

One registry serves the whole process, and only grows: a secret that a reload replaced may
still be in the output of a build that started before it.
"""

import re
import threading
from contextlib import suppress
from enum import Enum, auto
from urllib.parse import unquote, urlsplit

from agent.spellings import Spellings, to_bytes

MASK = "***"
_SHORTEST = 4  # masking anything shorter would garble every log and hide nothing
_USERINFO = re.compile(r"(?<=://)[^/\s]+@")
# JSON may write a slash as \/. The limit leaves room for a JWT, and bounds what a stream holds.
_LOGIN = re.compile(rb'(:\\?/\\?/)[^/\s":]{0,4096}(?::[^/\s]{0,4096})?@')
_UNFINISHED_LOGIN = re.compile(rb":\\?(?:/\\?(?:/[^/\s]*)?)?\Z")
_LONGEST_LOGIN = 8200
_NAME_CHARACTER = re.compile(rb"[\w/.-]")


class Kind(Enum):
    """Every kind is masked. They differ in what they keep from a build."""

    CONFIGURED = auto()  # no build gets a variable that holds it
    USER_NAME = auto()  # alone in a URL: perhaps a token, but more often part of HOME as well
    PASSED_ON = auto()  # builds are meant to have it


_secrets: tuple[tuple[Spellings, Kind], ...] = ()
_registering = threading.Lock()


def register(secret: str, kind: Kind = Kind.CONFIGURED) -> None:
    global _secrets
    # Each line as well: tools print a key file line by line.
    texts = {text.strip() for text in (secret, *secret.splitlines())}
    with _registering:
        texts -= {known.text for known, its_kind in _secrets if its_kind is kind}
        _secrets += tuple((Spellings(text), kind) for text in texts if len(text) >= _SHORTEST)


def register_url(url: str, kind: Kind = Kind.CONFIGURED) -> None:
    """Register the password in a URL, and its user name where that may be a token."""

    def add(credential: str, kind: Kind) -> None:
        register(credential, kind)
        register(unquote(credential), kind)

    with suppress(ValueError):
        parts = urlsplit(url)
        user = (parts.username or "") if parts.scheme.startswith(("http", "git+http")) else ""
        add(parts.password or "", kind)
        if _looks_generated(user):
            add(user, kind)
        elif not parts.password and kind is Kind.CONFIGURED:
            add(user, Kind.USER_NAME)


def _looks_generated(name: str) -> bool:
    """Whether it has a forge's prefix, or a long run of mixed letters and digits."""
    if re.match(r"(gh[opsu]_|github_pat_|glpat-).{16}", name):
        return True
    runs = re.findall(r"[A-Za-z0-9]{20,}", name)
    return any(len(re.findall(r"\d+", run)) > 1 for run in runs)


def without_credentials(url: str) -> str:
    return _USERINFO.sub("", url)


def mask(text: str) -> str:
    """For prose only: a short secret may also be part of a path or of coordinates."""
    data = to_bytes(text)
    masked, _ = _masked(data, 0, len(data))
    return text if masked == data else masked.decode(errors="surrogateescape")


def reveals_secret(value: str) -> bool:
    """Whether a variable holds a secret. A short one may be part of a word or path by chance."""
    data = to_bytes(value)
    return any(
        len(secret.text) >= 8
        or not _NAME_CHARACTER.search(data[max(0, start - 1) : start] + data[end : end + 1])
        for secret, kind in _secrets
        if kind is Kind.CONFIGURED
        for start, end in secret.spans(data)
    )


def user_names() -> list[str]:
    """Those that stand alone in a configured URL."""
    return [secret.text for secret, kind in _secrets if kind is Kind.USER_NAME]


def _masked(data: bytes, done: int, cut: int) -> tuple[bytes, int]:
    """`data[done:cut]` masked, and where that ended: past `cut`, if a secret lies across it.

    Secrets that overlap share one mask, so that no part of either is left.
    """
    stars = MASK.encode()
    found = [(start, end, stars) for secret, _ in _secrets for start, end in secret.spans(data)]
    if (first := data.find(b"@")) >= 0:  # the pattern is slow, so it reads no more than it must
        logins = _LOGIN.finditer(data, max(0, first - _LONGEST_LOGIN), data.rfind(b"@") + 1)
        found += [(*login.span(), login[1] + stars + b"@") for login in logins]
    pieces = []
    for start, end, replacement in sorted(found):
        if start >= cut:
            break
        if start >= done:
            pieces += [data[done:start], replacement]
        done = max(done, end)
    return b"".join([*pieces, data[done:cut]]), max(done, cut)


class StreamMask:
    """Masks a stream of bytes, holding back only an ending that could begin a secret."""

    def __init__(self) -> None:
        self._held = b""
        self._done = 0  # how much of that a mask already stands for

    def feed(self, chunk: bytes) -> bytes:
        data = self._held + chunk
        line = max(0, data.rfind(b"\n"), len(data) - _LONGEST_LOGIN)
        login = _UNFINISHED_LOGIN.search(data, line)
        starts = [secret.unfinished(data) for secret, _ in _secrets]
        return self._release(data, min([login.start() if login else len(data), *starts]))

    def flush(self) -> bytes:
        return self._release(self._held, len(self._held))

    def _release(self, data: bytes, cut: int) -> bytes:
        masked, end = _masked(data, self._done, cut)
        self._held, self._done = data[cut:], end - cut
        return masked
