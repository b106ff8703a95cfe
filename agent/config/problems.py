"""Reading a file that a person typed, and telling them what is wrong with it."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from agent import files, redact
from agent.errors import ConfigError, UsageError

M = TypeVar("M", bound=BaseModel)
_ADVICE = {
    "tuple_type": "write a list, in square brackets",
    "string_type": "write a string, in quotes",
    "path_type": "write a path, in quotes",
    "model_type": "write a table of keys",
    "bool_parsing": "write true or false",
    "bool_type": "write true or false",
    "int_parsing": "write a whole number",
    "int_type": "write a whole number",
    "int_from_float": "write a whole number",
}


Reader = Callable[[Path], str]


def read_text(path: Path, copy: Path | None = None) -> str:
    """Errors name `path`, also where a `copy` of it is read."""
    try:
        return files.decode((copy or path).read_bytes())
    except OSError as error:
        raise ConfigError([f"{path}: {error.strerror}; check the path and its rights"]) from None
    except UnicodeDecodeError as error:
        raise ConfigError([f"{path}: byte {error.start} is not UTF-8; save it as UTF-8"]) from None


def syntax_advice(text: str, line: int, column: int, otherwise: str) -> str:
    """Names what is hard to see at a syntax error. It never quotes: the line may hold a secret."""
    rest = "".join(text.split("\n")[line - 1 : line])[column - 1 :]
    if not text.strip():
        return "the file is empty; fill it in or remove it"
    if rest.startswith("```"):
        return "remove the ``` lines"
    if not rest[:1].isascii():
        return f"retype the {unicodedata.name(rest[0], 'character')} there in plain ASCII"
    return otherwise


def nearest(word: str, known: Iterable[str], cutoff: float = 0) -> str:
    spellings = {name.lower(): name for name in known}
    matches = get_close_matches(word.lower(), spellings, 1, cutoff)
    return f"; did you mean {spellings[matches[0]]!r}?" if matches else ""


def key_name(location: Sequence[str | int]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return "".join(parts).removeprefix(".")


def explain(error: ValidationError, root: type[BaseModel], path: Path) -> list[str]:
    """One line per mistake: the file, the key and the fix."""
    lines = []
    for mistake in error.errors():
        location, kind = mistake["loc"], mistake["type"]
        if kind == "extra_forbidden":
            advice = "unknown key" + nearest(str(location[-1]), _keys_at(root, location[:-1]))
        elif location == ("project",) and kind in ("missing", "tuple_type"):
            advice = "add a [[project]] table, with two brackets"
        elif kind == "missing":
            advice = "is missing; add it"
        else:
            advice = _ADVICE.get(kind, mistake["msg"].removeprefix("Value error, "))
        advice = advice.replace("Input should be", "should be")
        lines.append(redact.mask(f"{path}: {key_name(location)}: {advice}"))
    return lines


def from_flags(model: type[M], flags: dict[str, Any]) -> M:
    """A table of the configuration, from the flags that are named like its keys."""
    given = {key: flags[key] for key in model.model_fields if flags.get(key) not in (None, "")}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        mistake = error.errors()[0]
        flag = "".join(f"--{key}: ".replace("_", "-") for key in mistake["loc"][:1])
        raise UsageError(f"{flag}{mistake['msg'].removeprefix('Value error, ')}.") from None


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def _keys_at(model: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, part in enumerate(location):
        if isinstance(part, str) and part in fields:
            inner = next(models_in(fields[part].annotation), model)
            return _keys_at(inner, location[index + 1 :])
    return list(fields)
