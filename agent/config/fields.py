"""The kinds of value that configuration keys take.

Each field carries a docstring, from which the reference page and the JSON Schemas are made.
A validator's message says how to fix the value, and never repeats one that may be secret.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar, Self, TypeVar, cast
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
)

from agent import redact
from agent.model import NamedPath, PathKind, named


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        validate_default=True,
        defer_build=True,
    )


Reads = tuple[tuple[str, PathKind], ...]  # keys that name paths in the source


class KeyGroup(Model):
    """Keys that users write flat in a [[project]] table, and that one recipe or part owns."""

    reads: ClassVar[Reads] = ()

    @classmethod
    def of(cls, project: Model) -> Self:
        values = vars(project)
        keys = {key: values[key] for key in cls.model_fields if key in values}
        return cast(Self, cls.model_construct(**keys))

    def paths(self) -> Iterable[NamedPath]:
        """What the source must have before a run starts. A part gets no other files."""
        for key, kind in self.reads:
            value = getattr(self, key) or ()
            yield from named(key, kind, *([value] if isinstance(value, str) else value))


def written(default: object) -> Any:
    """A default in the form that a user would write, which the docs then show."""
    return Field(default=default)


def _with_unit(kind: str, units: dict[str, float], example: str) -> BeforeValidator:
    term = rf"(\d+(?:\.\d+)?)\s*({'|'.join(sorted(units, key=len, reverse=True))})\s*"

    def parse(value: Any) -> Any:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return value
        text = str(value).strip().lower()
        if not re.fullmatch(f"(?:{term})+", text) or re.search(r"\d\s+\d|\.\d*\.", text):
            raise ValueError(f"write {example}")
        total = sum(float(number) * units[unit] for number, unit in re.findall(term, text))
        return total if "s" in units else int(total)

    return BeforeValidator(parse, json_schema_input_type=Annotated[float | str, Field(title=kind)])


_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES: dict[str, float] = {"": 1, "b": 1}
_BYTES |= {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)}
_BYTES |= {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)}

Duration = Annotated[
    float,
    Field(ge=0, allow_inf_nan=False),
    _with_unit("duration", _SECONDS, 'seconds, or a string such as "90m" (units: ms, s, m, h, d)'),
]
Size = Annotated[
    int,
    Field(ge=0),
    _with_unit("size", _BYTES, 'bytes, or a string such as "20MB" or "2GiB"'),
]


def matching(pattern: str, advice: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"{value!r} will not do; {advice}")
        return value

    return AfterValidator(check)


NAME_PATTERN = r"(?!.*\.\.)\w[\w.-]{0,99}"
NAME_ADVICE = "use letters, digits, '.', '_' and '-', starting with a letter or digit"
Name = Annotated[str, matching(NAME_PATTERN, NAME_ADVICE)]


def is_name(text: str) -> bool:
    return bool(re.fullmatch(NAME_PATTERN, text, re.ASCII))


def resolve(value: str | Path, info: ValidationInfo) -> Path:
    """A path as written in the file that is being read, made absolute."""
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    # Not pathlib's: they raise RuntimeError for an unknown ~user, and for a loop of links.
    return Path(os.path.realpath(folder / os.path.expanduser(value)))


def _not_blank(value: Any) -> Any:
    """An empty variable must not turn into the folder of the file."""
    if isinstance(value, str) and not value.strip():
        raise ValueError("is empty; write a path or remove the key")
    return value


def _inside_source(value: str) -> str:
    path = PurePosixPath(value.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{value!r} leaves the source; write a path inside it, without '..'")
    return str(path)


def _register(secret: SecretStr) -> SecretStr:
    if not secret.get_secret_value().strip():
        raise ValueError("is empty; give it a value or remove the key")
    redact.register(secret.get_secret_value())
    return secret


def http_url(value: str) -> str:
    redact.register_url(value)
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("write a URL that starts with http:// or https://")
    return value


def address(example: str, lowest_port: int) -> AfterValidator:
    def check(value: str) -> str:
        found = re.fullmatch(r"[^/@ ]+:(\d+)", value)
        if not (found and lowest_port <= int(found[1]) < 65536):
            raise ValueError(f'write HOST:PORT, such as "{example}"')
        return value

    return AfterValidator(check)


T = TypeVar("T")
# A lone string where a list is expected is a list of one.
Some = Annotated[tuple[T, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
LocalPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(resolve)]
SourcePath = Annotated[str, AfterValidator(_inside_source)]
Secret = Annotated[SecretStr, AfterValidator(_register)]
HttpUrl = Annotated[str, AfterValidator(http_url)]
