"""One [[project.publish]] table."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from agent.config.fields import Duration, HttpUrl, LocalPath, Secret, matching
from agent.config.repository import NEEDS, Location, folder_or_url, unpaired
from agent.model import Coordinates

Kind = Literal["folder", "http", "s3", "central"]

_PORTAL = "https://central.sonatype.com"
_REMOTE = {"ca_file", "attempts", "delay", "timeout"}
_KEYS: dict[Kind, set[str]] = {
    "folder": {"keep_snapshots"},
    "http": _REMOTE | {"username", "password", "token", "header"},
    "s3": _REMOTE | {"endpoint", "region", "access_key_id", "secret_access_key"},
    "central": _REMOTE | {"username", "password", "auto_release", "validation_timeout"},
}
_KIND_NAMES = {"folder": "a folder", "http": "an HTTP repository", "s3": "S3", "central": "Central"}
_NEEDS = (
    *NEEDS,
    ("access_key_id", "secret_access_key"),
    ("secret_access_key", "access_key_id"),
    ("gpg_home", "gpg_key"),
    ("gpg_passphrase", "gpg_key"),
)


class Target(Location):
    url: str = Field(repr=False)
    """An http(s) URL, a folder, `file://`, or `s3://bucket/prefix`."""
    snapshots: bool | None = None
    """Whether branches publish here. Default: yes, except to Maven Central."""
    releases: bool = True
    """Whether tags publish here."""
    keep_snapshots: Annotated[int, Field(ge=1)] | None = None
    """In a folder: how many builds of a snapshot stay when another arrives. Default: all."""

    username: str | None = None
    """For Basic authentication, or the name of a Central user token."""
    attempts: Annotated[int, Field(ge=1)] = 5
    """How often to try when the network or the server fails."""
    delay: Duration = 1
    """The first back-off; it doubles, with jitter."""
    timeout: Annotated[Duration, Field(gt=0)] = 120
    """How long a request may make no progress."""

    endpoint: HttpUrl | None = None
    """The S3 server, if it is not Amazon's."""
    region: Annotated[str, matching(r"[\w-]+", 'write a region like "eu-west-1"')] | None = None
    """The bucket's region. Default: `AWS_REGION`, else us-east-1."""
    access_key_id: str | None = None
    """The S3 key. Default: the `AWS_` variables, else the machine's role."""
    secret_access_key: Secret | None = None
    """Goes with `access_key_id`."""

    gpg_key: str | None = None
    """The fingerprint or address of a key with which gpg signs every file."""
    gpg_home: LocalPath | None = None
    """The folder that holds that key. Default: gpg's own."""
    gpg_passphrase: Secret | None = None
    """Unlocks that key."""

    central: bool = False
    """Whether `url` speaks the Central Portal's API. Implied by `https://central.sonatype.com`."""
    auto_release: bool = False
    """Whether Central releases a valid bundle at once, which cannot be undone."""
    validation_timeout: Annotated[Duration, Field(gt=0)] = 1800
    """How long to wait for Central's verdict."""

    @property
    def kind(self) -> Kind:
        if self.url.startswith("/"):
            return "folder"
        if self.url.startswith("s3://"):
            return "s3"
        return "central" if self.central or self.label == _PORTAL else "http"

    @property
    def is_remote(self) -> bool:
        return self.kind != "folder"

    def accepts(self, coordinates: Coordinates) -> bool:
        if not coordinates.is_snapshot:
            return self.releases
        return self.kind != "central" and self.snapshots is not False

    @field_validator("url")
    @classmethod
    def _known_place(cls, value: str, info: ValidationInfo) -> str:
        if re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", value.strip()):
            return value.strip().rstrip("/")
        forms = "a folder, file:///path, http(s)://host/path or s3://bucket/path"
        return folder_or_url(value, info, forms)

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        given = {key for key in self.model_fields_set if getattr(self, key) is not None}
        foreign = set().union(*_KEYS.values()) - _KEYS[self.kind]
        if self.central and self.kind != "central":
            foreign.add("central")
        problems = [
            f"`{key}` means nothing to {_KIND_NAMES[self.kind]}, so remove it"
            for key in sorted(given & foreign)
        ]
        given -= foreign
        problems += unpaired(given, _NEEDS)
        if "token" in given and self.login and not self.header:
            problems.append("`token` and a password exclude each other, so remove one")
        if self.kind == "central":
            if self.snapshots:
                problems.append("Central's Portal takes only releases, so remove `snapshots`")
            if not self.login:
                problems.append("Central needs a user token as `username` and `password`")
            if not self.gpg_key:
                problems.append("Central needs signatures, so add `gpg_key`")
        if not self.releases and (self.snapshots is False or self.kind == "central"):
            problems.append("it takes neither snapshots nor releases, so allow one or remove it")
        if problems:
            raise ValueError("; ".join(problems))
        return self
