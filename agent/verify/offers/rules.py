"""Consumer rules, one by one."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"""#[^\n]*|"[^"\n]*"|'[^'\n]*'|[{}(),;]|[^\s{}(),;#]+""")


def rules_in(text: str) -> dict[str, str]:
    """Each in one spelling, whatever its layout, its comments and the order of its members."""
    rules: list[str] = []
    condition = ""
    for option in map(_spelled, _options(text)):
        if option.startswith("-if "):  # it is one rule with the option that follows
            condition = f"{option} "
        else:
            rules.append(condition + option)
            condition = ""
    return dict.fromkeys(rules, "")


def _options(text: str) -> Iterator[list[str]]:
    tokens: list[str] = []
    for token in (each for each in _TOKEN.findall(text) if not each.startswith("#")):
        if tokens and token.startswith("-"):
            yield tokens
            tokens = []
        tokens.append(token)
    if tokens:
        yield tokens


def _spelled(tokens: list[str]) -> str:
    head, _, body = re.sub(r" ?([(,]) ?| (?=\))", r"\1", " ".join(tokens)).partition("{")
    members = sorted({each.strip() for each in body.rstrip("} ").split(";")} - {""})
    return head.strip() + (f" {{ {'; '.join(members)}; }}" if members else "")
