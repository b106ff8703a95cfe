"""Checks an operator configuration, which build.py would read only after it has started."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from agent.errors import ConfigError
from agent.recipes.onnxruntime.params import Params

TYPE_REDUCTION = "--enable_reduced_operator_type_support"
_GLOBAL_TYPES = "!globally_allowed_types;"
_ALL_OPERATORS = "!no_ops_specified_means_all_ops_are_required"
_ML_DOMAIN = "ai.onnx.ml"


@dataclass(frozen=True)
class Entry:
    line: int
    domain: str
    opset: int
    operator: str
    types: object | None


@dataclass
class Operators:
    entries: list[Entry] = field(default_factory=list)
    global_types: list[int] = field(default_factory=list)  # the lines that set them
    all_by_default: bool = False
    mistakes: list[tuple[int, str]] = field(default_factory=list)


def check(text: str, name: object, params: Params) -> list[str]:
    """Raise `ConfigError` with the line of every mistake, or return warnings."""
    found = parse(text)
    if mistakes := sorted([*found.mistakes, *_contradictions(found, params)]):
        raise ConfigError(f"{name}: line {line}: {mistake}" for line, mistake in mistakes)
    return [f"{name}: {warning}" for warning in _doubts(found, params)]


def parse(text: str) -> Operators:
    found = Operators()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith(_GLOBAL_TYPES):
            found.global_types.append(number)
        elif line == _ALL_OPERATORS:
            found.all_by_default = True
        elif line and not line.startswith("#"):
            try:
                found.entries += _entries(number, line)
            except ValueError as error:
                found.mistakes.append((number, str(error)))
    return found


def _entries(number: int, line: str) -> list[Entry]:
    fields = [part.strip() for part in line.split(";")]
    if len(fields) != 3:
        raise ValueError(
            f"{line[:80]!r} does not have three fields; write domain;opset;operators, "
            "such as ai.onnx;13;Add,Cast"
        )
    domain, opsets, operators = fields
    if not re.fullmatch(r"\d{1,9}(\s*,\s*\d{1,9})*", opsets, re.ASCII):
        raise ValueError(f"{opsets[:80]!r} is no opset; write numbers, such as 13 or 12,13")
    return [
        Entry(number, domain, int(opset), operator, types)
        for operator, types in _operators(operators)
        for opset in opsets.split(",")
    ]


def _operators(text: str) -> Iterator[tuple[str, object | None]]:
    """Names between commas. A JSON object, with commas of its own, may follow each."""
    while text:
        name = re.split("[,{]", text, maxsplit=1)[0]
        name, text, types = name.strip(), text[len(name) :], None
        if text.startswith("{"):
            try:
                types, end = json.JSONDecoder().raw_decode(text)
            except (ValueError, RecursionError):
                raise ValueError(
                    f"the types of {name[:80]} are not valid JSON; check their braces and quotes"
                ) from None
            text = text[end:].lstrip()
        if text[:1] not in ("", ",") or "}" in name or (types is not None and not name):
            raise ValueError(
                f"a comma, a name or a brace is missing near {(name + text)[:40]!r}; "
                'write operators as Add,Cast{"inputs": {"0": ["float"]}},Mul'
            )
        if name:
            yield name, types
        text = text[1:]


def _contradictions(found: Operators, params: Params) -> Iterator[tuple[int, str]]:
    ml = next((entry for entry in found.entries if entry.domain == _ML_DOMAIN), None)
    if ml and "--disable_ml_ops" in params:
        yield (
            ml.line,
            f"{ml.operator} is in {_ML_DOMAIN}, which --disable_ml_ops leaves out; "
            "remove the line, or that flag from build_params",
        )
    if TYPE_REDUCTION not in params or not found.global_types:
        return
    for line in found.global_types[1:]:
        yield line, "globally allowed types are given a second time; merge the two lines"
    if typed := next((entry for entry in found.entries if entry.types is not None), None):
        yield (
            typed.line,
            f"{typed.operator} has types of its own, and line {found.global_types[0]} sets "
            "global ones; keep one kind",
        )


def _doubts(found: Operators, params: Params) -> Iterator[str]:
    if not (found.entries or found.all_by_default):
        yield f"lists no operator, so the build will have none; for all, add {_ALL_OPERATORS}"
    typed = [entry for entry in found.entries if entry.types is not None]
    if TYPE_REDUCTION not in params:
        if typed or found.global_types:
            yield f"its types have no effect without {TYPE_REDUCTION} in build_params"
        return
    first: dict[tuple[str, str], Entry] = {}
    for entry in typed:
        earlier = first.setdefault((entry.domain, entry.operator), entry)
        if earlier.types != entry.types:
            yield (
                f"line {entry.line}: {entry.operator} has other types than on line "
                f"{earlier.line}; only one entry counts, so give both the union of the types"
            )
