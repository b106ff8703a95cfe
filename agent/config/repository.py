"""A Maven repository: where it is, and how to sign in."""

import base64
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from agent import redact
from agent.config.fields import LocalPath, Model, Secret, http_url, matching, resolve

_WELL_KNOWN = {
    "google": "https://dl.google.com/dl/android/maven2",
    "central": "https://repo.maven.apache.org/maven2",
}
NEEDS = (("username", "password"), ("password", "username"), ("header", "token"))


class Location(Model):
    """What reading from a repository and publishing to one have in common."""

    url: str = Field(repr=False)
    username: str | None = None
    """For Basic authentication."""
    password: Secret | None = None
    """Goes with `username`."""
    token: Secret | None = None
    """Sent as `Authorization: Bearer`, or in `header`."""
    header: Annotated[str, matching(r"[\w-]+", 'write a name like "Private-Token"')] | None = None
    """The header that carries `token`, such as GitLab's `Private-Token`."""
    ca_file: LocalPath | None = None
    """PEM certificates to trust besides the system's."""

    @property
    def label(self) -> str:
        """The URL without its credentials."""
        return redact.without_credentials(self.url)

    @property
    def folder(self) -> Path | None:
        return Path(self.url) if self.url.startswith("/") else None

    @property
    def login(self) -> tuple[str, str] | None:
        """The user name and the password, from their keys or from the URL."""
        if self.username and self.password:
            return self.username, self.password.get_secret_value()
        parts = urlsplit(self.url)
        return (unquote(parts.username), unquote(parts.password or "")) if parts.username else None

    def encoded_login(self) -> str | None:
        if not self.login:
            return None
        encoded = base64.b64encode(":".join(self.login).encode()).decode()
        redact.register(encoded)
        return encoded

    def credentials(self) -> dict[str, str]:
        """As HTTP headers."""
        headers = {}
        if login := self.encoded_login():
            headers["Authorization"] = f"Basic {login}"
        if self.token:
            token = self.token.get_secret_value().strip()
            headers[self.header or "Authorization"] = token if self.header else f"Bearer {token}"
        return headers

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, value: Secret | None) -> Secret | None:
        if value and not value.get_secret_value().strip().isprintable():
            raise ValueError("holds a line break or a control character; give the token alone")
        return value


def folder_or_url(value: str, info: ValidationInfo, forms: str) -> str:
    """`forms` is the advice for a URL of another kind."""
    if not (value := value.strip()):
        raise ValueError("is empty; write a folder or a repository's URL")
    if local := re.fullmatch(r"file:(?://(?:localhost)?)?(/(?!/).*)", value):
        return str(resolve(unquote(local[1]), info))
    if not re.match(r"[A-Za-z][\w+.-]*:/", value):
        return str(resolve(value, info))
    redact.register_url(value)
    if not value.startswith(("http://", "https://")):
        raise ValueError(f"write {forms}")
    if re.search(r"[?#\s]", value):
        raise ValueError("holds '?', '#' or a space; remove it, or percent-encode it")
    return http_url(value).rstrip("/")


def unpaired(given: set[str], needs: tuple[tuple[str, str], ...]) -> list[str]:
    return [f"`{a}` needs `{b}`, so add it" for a, b in needs if given & {a, b} == {a}]


class Repository(Location):
    url: str = Field(repr=False)
    """`google`, `central`, an http(s) URL, or a folder."""

    @field_validator("url")
    @classmethod
    def _known_place(cls, value: str, info: ValidationInfo) -> str:
        forms = '"google", "central", a folder or http(s)://host/path'
        return _WELL_KNOWN.get(value) or folder_or_url(value, info, forms)

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        given = {key for key, value in self if value is not None}
        if self.folder and (unused := sorted(given - {"url"})):
            raise ValueError(f"`{unused[0]}` means nothing to a folder, so remove it")
        if problems := unpaired(given, NEEDS):
            raise ValueError("; ".join(problems))
        return self


def _bare_url(value: Any) -> Any:
    return {"url": value} if isinstance(value, str) else value


RepositoryOrUrl = Annotated[Repository, BeforeValidator(_bare_url, Repository | str)]
