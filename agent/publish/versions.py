"""The order in which Maven sorts versions: 1-alpha < 1-rc1 < 1-SNAPSHOT < 1 < 1-sp < 1.0.1."""

import re
from collections.abc import Iterable
from functools import cmp_to_key
from itertools import zip_longest

# A dot continues a list; a dash, or a change between letters and digits, opens a nested one.
_Item = int | str | list["_Item"]

_WORDS = ("alpha", "beta", "milestone", "rc", "snapshot", "", "sp")
_SYNONYMS = {"ga": "", "final": "", "release": "", "cr": "rc"}
_BEFORE_A_DIGIT = {"a": "alpha", "b": "beta", "m": "milestone"}
_TOKEN = re.compile(r"([0-9]+|[^0-9.-]*)([.-]?)")


def _parse(version: str) -> list[_Item]:
    lists: list[list[_Item]] = [[]]
    for match in _TOKEN.finditer(version.lower()):
        token, separator = match.groups()
        if not match[0]:
            break
        followed = not separator and match.end() < len(version)
        if not token or token[0] in "0123456789":
            lists[-1].append(int(token or 0))
        else:
            if lists[-1] and not separator:  # 1.0.rc1 is 1.0-rc1
                lists.append([])
            token = _BEFORE_A_DIGIT.get(token, token) if followed else token
            lists[-1].append(_SYNONYMS.get(token, token))
        if separator == "-" or followed:
            lists.append([])
    nested: list[_Item] = []
    for items in reversed(lists):
        while items and not items[-1]:
            items.pop()
        nested = [*items, nested] if nested else items
    return nested


def _rank(item: _Item) -> tuple[int, int, str]:
    if isinstance(item, str):
        return (0, _WORDS.index(item), "") if item in _WORDS else (0, len(_WORDS), item)
    return (1, 0, "") if isinstance(item, list) else (2, item, "")


def _compare(left: _Item | None, right: _Item | None) -> int:
    """A missing item counts as the empty value of the other item's type: 0, "" or []."""
    if left is None:
        return 0 if right is None else -_compare(right, None)
    if right is None:
        right = type(left)()
    if isinstance(left, list) and isinstance(right, list):
        return next(filter(None, (_compare(a, b) for a, b in zip_longest(left, right))), 0)
    return (_rank(left) > _rank(right)) - (_rank(left) < _rank(right))


def in_order(versions: Iterable[str]) -> list[str]:
    """Lowest first. Equal ones, such as 1.0 and 1.0.0, are in the order of their text."""
    key = cmp_to_key(_compare)
    return sorted(sorted(versions), key=lambda version: key(_parse(version)))
