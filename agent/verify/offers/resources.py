"""Android resources by name. Gradle merges the files of values, so no file name counts."""

import re
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, fromstring

FILE = re.compile(r"res/(\w+)(?:-([^/]+))?/([^/.]+)[^/]*")
_TYPES = {"string-array": "array", "integer-array": "array", "declare-styleable": "styleable"}
_TOOLS = "{http://schemas.android.com/tools}"
# The API level that brought each qualifier. Gradle may write it into the folder's name.
_FIRST_LEVELS = {
    4: r"(l|m|tv|x*h|no|\d+)dpi|small|normal|x?large|(not)?long",
    8: r"(not)?night|car|desk|television|appliance|watch",
    13: r"(sw|w|h)\d+dp",
    21: r"anydpi",
    23: r"(not)?round",
    26: r"(no)?widecg|(high|low)dr|vrheadset",
}


def parse_xml(text: bytes) -> Element | None:
    try:
        return fromstring(text)
    except (ParseError, ValueError, LookupError):
        return None


def resources_in(path: str, checksum: int, text: bytes | None) -> dict[str, str]:
    """What a file that matches `FILE` defines. `text` is its content, if it is XML."""
    match = FILE.fullmatch(path)
    assert match
    kind, qualifiers, stem = match.groups()
    where = f" [{shown}]" if (shown := _configuration((qualifiers or "")[:200])) else ""
    if (root := parse_xml(text) if text else None) is None:
        return {f"{kind}/{stem}{where}": f"{checksum:08x}"}
    if kind != "values":
        return {f"{kind}/{stem}{where}": _digest(root)}
    return {f"{name}{where}": _digest(element) for name, element in _values(root)}


def symbols_in(text: str) -> dict[str, str]:
    """The fields of R that R.txt lists. Their numbers are only placeholders."""
    rows = (line.split() for line in text.splitlines())
    return {f"R.{row[1]}.{row[2]}": "" for row in rows if len(row) > 2}


def symbol_of(name: str) -> str:
    kind, _, rest = name.partition(" [")[0].partition("/")
    return f"R.{kind}.{re.sub('[.:-]', '_', rest)}"


def _values(root: Element) -> Iterator[tuple[str, Element]]:
    for element in root:
        if (name := element.get("name")) and element.tag != "public":  # that goes to public.txt
            kind = element.get("type") or _TYPES.get(element.tag, element.tag)
            product = element.get("product", "default")
            yield f"{kind}/{name}" + ("" if product == "default" else f" [{product}]"), element


def _configuration(qualifiers: str) -> str:
    words = qualifiers.lower().split("-")
    levels = (n for n, kind in _FIRST_LEVELS.items() if any(re.fullmatch(kind, w) for w in words))
    return "-".join(words[:-1] if words[-1] == f"v{max(levels, default=0)}" else words)


def _digest(root: Element) -> str:
    """Layout, comments, prefixes and the order of attributes do not count."""
    parts = [
        (
            each.tag,
            sorted(pair for pair in each.attrib.items() if not pair[0].startswith(_TOOLS)),
            (each.text or "").split(),
            [(child.tail or "").split() for child in each],
        )
        for each in root.iter()
    ]
    return f"{zlib.crc32(ascii(parts).encode()):08x}"
