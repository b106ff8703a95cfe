"""One `[[project.notify]]`: who is told, and about what."""

import base64
import re
from fnmatch import fnmatchcase
from importlib.util import find_spec
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from agent import redact
from agent.config.fields import LocalPath, Model, Name, Secret, http_url, matching
from agent.model import EVENTS, Event

Kind = Literal[
    "webhook",
    "slack",
    "discord",
    "teams",
    "google-chat",
    "mattermost",
    "github",
    "gitlab",
    "gitea",
    "github-dispatch",
    "apprise",
]
STATUS_KINDS = ("github", "gitlab", "gitea")
FORGE_KINDS = (*STATUS_KINDS, "github-dispatch")

_BEGINNINGS = frozenset({"run.queued", "run.started"})
_ENDINGS = frozenset({"run.succeeded", "run.failed", "run.cancelled", "run.superseded"})
_FAILURES = frozenset({"run.failed", "settings.invalid", "source.failed"})
_KINDS_OF_KEY = {
    "secret": ("webhook",),
    "token": ("webhook", *FORGE_KINDS),
    "context": STATUS_KINDS,
    "event_type": ("github-dispatch",),
}


def signing_keys(secret: SecretStr) -> list[bytes]:
    """The HMAC keys in a secret. Lenient decoding would turn a passphrase into another key."""
    keys = []
    for word in secret.get_secret_value().split():
        found = re.fullmatch(r"whsec_([A-Za-z0-9+/]{22,})={0,2}", word)
        if not found or len(found[1]) % 4 == 1:
            raise ValueError(
                "write whsec_ and the base64 of at least 16 random bytes, as printed by: "
                'echo "whsec_$(openssl rand -base64 32)"'
            )
        redact.register(found[1])
        keys.append(base64.b64decode(found[1] + "=="))
    return keys


def _signing_secret(secret: SecretStr) -> SecretStr:
    signing_keys(secret)
    return secret


def _header_value(token: SecretStr) -> SecretStr:
    value = token.get_secret_value().strip()
    if not re.fullmatch(r"[!-~]+", value):
        raise ValueError("holds a space, a line break or a non-ASCII character; copy it again")
    return SecretStr(value)


def _event_glob(glob: str) -> str:
    if not any(fnmatchcase(event, glob) for event in EVENTS):
        raise ValueError(f"{glob!r} matches no event; the events are {', '.join(EVENTS)}")
    return glob


class Notifier(Model):
    """A webhook, chat room or forge that is told about the project's events."""

    kind: Kind = "webhook"
    """The service."""
    url: SecretStr
    """Where to post, which is kept secret. For a forge, the repository's web or API address."""
    name: Name | None = None
    """What logs and the page call this notifier. Default: its kind, numbered if there are more."""
    secret: Annotated[Secret, AfterValidator(_signing_secret)] | None = None
    """Signs a webhook: `whsec_` and base64. To rotate it, list both, separated by a space."""
    token: Annotated[Secret, AfterValidator(_header_value)] | None = None
    """The access token for a forge. A webhook sends it as `Authorization: Bearer`."""
    events: (
        Annotated[tuple[Annotated[str, AfterValidator(_event_glob)], ...], Field(min_length=1)]
        | None
    ) = None
    """Globs of the events to send. Default: all for a webhook, successes and failures for chat,
    `run.*` for commit statuses, `run.succeeded` for `github-dispatch`."""
    failures_only: bool = False
    """Send only failures, and the success that follows one."""
    context: Annotated[str, matching(r"[ -~]{1,100}", "use up to 100 ASCII characters")] | None = (
        None
    )
    """A commit status is named `<context>/<variant>`. Default: `aar-agent/<project>`."""
    event_type: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    """The type of a `repository_dispatch`. Default: the event's own, such as `run.succeeded`."""
    ca_file: LocalPath | None = None
    """A PEM file with the private certificate authority that signed the server's certificate."""

    @property
    def address(self) -> str:
        return self.url.get_secret_value()

    @property
    def event_types(self) -> frozenset[str]:
        possible = _BEGINNINGS | _ENDINGS if self.kind in STATUS_KINDS else frozenset(EVENTS)
        if self.events is not None:
            return frozenset(e for e in possible if any(fnmatchcase(e, g) for g in self.events))
        if self.kind == "webhook" or self.kind in STATUS_KINDS:
            return possible
        if self.kind == "github-dispatch" and not self.failures_only:
            return frozenset({"run.succeeded"})
        return _FAILURES | {"run.succeeded"}

    def wants(self, event: Event) -> bool:
        run = event.run
        if event.type not in self.event_types:
            return False
        if self.kind in FORGE_KINDS and run is not None and run.uncommitted:
            return False
        if self.kind == "github-dispatch" and run is not None and run.pull_request:
            return False  # the workflow that it starts has the repository's secrets
        recovery = event.type == "run.succeeded" and run is not None and run.recovered
        return not self.failures_only or recovery or event.type in _FAILURES

    @field_validator("url")
    @classmethod
    def _check_url(cls, secret: SecretStr, info: ValidationInfo) -> SecretStr:
        url, kind = secret.get_secret_value().strip(), info.data.get("kind")
        if kind == "apprise":
            redact.register(url)
            if not re.match(r"\w+://", url):
                raise ValueError("write an Apprise URL, such as ntfys://ntfy.example.org/topic")
        elif kind is not None:
            parts = urlsplit(http_url(url))
            if kind in FORGE_KINDS:
                if "/" not in parts.path.strip("/"):
                    raise ValueError(
                        "write the repository's address, as in https://HOST/OWNER/NAME"
                    )
            elif parts.path.strip("/") or parts.query:
                # A bare host holds no credential, and masking it would garble other addresses.
                redact.register(url)
        return SecretStr(url)

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if problems := [*self._key_problems(), *self._event_problems()]:
            raise ValueError("; ".join(problems))
        return self

    def _key_problems(self) -> list[str]:
        problems = [
            f"`{key}` is for {', '.join(kinds)} only, so remove it"
            for key, kinds in _KINDS_OF_KEY.items()
            if getattr(self, key) is not None and self.kind not in kinds
        ]
        if self.kind in FORGE_KINDS and self.token is None:
            problems.append(f"{self.kind} needs a `token` that may write to the repository")
        if self.kind == "apprise":
            if find_spec("apprise") is None:
                problems.append("apprise is not installed: pip install 'aar-agent[apprise]'")
            if self.ca_file is not None:
                problems.append("apprise does not read `ca_file`, so set REQUESTS_CA_BUNDLE")
        elif self.token is not None and "@" in urlsplit(self.address).netloc:
            problems.append("give either a `token` or credentials in `url`, not both")
        if self.ca_file is not None and not self.ca_file.is_file():
            problems.append(f"`ca_file` names {self.ca_file}, which is not a file")
        return problems

    def _event_problems(self) -> list[str]:
        chosen = self.event_types
        if self.kind in STATUS_KINDS:
            if self.failures_only:
                return ["a commit status needs every outcome, so remove `failures_only`"]
            if not chosen:
                return ["`events` names no event that sets a commit status, so add run.*"]
            if chosen & _BEGINNINGS and (missing := sorted(_ENDINGS - chosen)):
                return [f"`events` would leave statuses pending, so add {', '.join(missing)}"]
        elif self.failures_only and not chosen & (_FAILURES | {"run.succeeded"}):
            return ["`failures_only` lets none of `events` through, so remove one of the two"]
        return []
