"""[project.pom] and a project's `dependencies`."""

import re
from typing import Annotated, Any, Literal

from pydantic import model_validator

from agent.config.fields import Model, Name, Some, matching

_SHORT_FORM = re.compile(r"([^:@]+):([^:@]+):([^:@]+)(?:@([^:@]+))?")
_Version = Annotated[str, matching(r"[\w.+,()\[\] -]+", 'write a version, or a range: "[1,2)"')]
_Exclusion = Annotated[str, matching(r"([\w.-]+|\*):([\w.-]+|\*)", 'write "group:artifact"')]


class Dependency(Model):
    group: Name
    """The Maven group."""
    artifact: Name
    """The artifact id."""
    version: _Version | None = None
    """A version or a Maven range. It may be left out where an imported BOM has one."""
    type: Name | None = None
    """`aar` for an Android library; Maven assumes `jar`."""
    classifier: Name | None = None
    """The classifier, if the file has one."""
    scope: Literal["compile", "runtime", "provided", "import"] | None = None
    """`compile`, which Maven assumes, is Gradle's `api`; `runtime` is `implementation`;
    `provided` is `compileOnly`; `import` is `platform(...)`, for a BOM."""
    exclusions: Some[_Exclusion] = ()
    """What it must not bring along, as `group:artifact`. Either may be `*`."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not (match := _SHORT_FORM.fullmatch(value.strip())):
            raise ValueError(f'{value!r} will not do; write "group:artifact:version[@type]"')
        return dict(zip(("group", "artifact", "version", "type"), match.groups(), strict=True))

    def __str__(self) -> str:
        return ":".join(filter(None, (self.group, self.artifact, self.version)))

    @property
    def is_bom(self) -> bool:
        return self.scope == "import"


class License(Model):
    name: str
    """The licence's name, such as `MIT License`."""
    url: str | None = None
    """Where its text is."""


class Developer(Model):
    id: str | None = None
    """A user name."""
    name: str | None = None
    """The name of the person or team."""
    email: str | None = None
    """An e-mail address."""
    url: str | None = None
    """A home page."""


class Scm(Model):
    connection: str | None = None
    """Read access, such as `scm:git:https://example.org/demo.git`."""
    developer_connection: str | None = None
    """Write access, in the same form."""
    url: str | None = None
    """Where to browse the source."""


class Organization(Model):
    name: str
    """The organisation's name."""
    url: str | None = None
    """Its home page."""


class Pom(Model):
    name: str | None = None
    """The library's name, for people."""
    description: str | None = None
    """What the library does."""
    url: str | None = None
    """Its home page."""
    organization: Organization | None = None
    """Who publishes it."""
    licenses: tuple[License, ...] = ()
    """The licences that it is under."""
    developers: tuple[Developer, ...] = ()
    """Who works on it."""
    scm: Scm | None = None
    """Where its source is."""
