"""Android resources by name. Gradle merges the files of values, so no file name counts."""

import re
import zlib
from collections.abc import Iterator, Mapping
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
        values = (value for element in root.iter() for value in element.attrib.values())
        ids = (value.removeprefix("@+") for value in values if value.startswith("@+id/"))
        return dict.fromkeys(ids, "") | {f"{kind}/{stem}{where}": _digest(root)}
    return {
        f"{name}{where}": "" if name.startswith("id/") else _digest(element)
        for name, element in _values(root)
    }


def symbols_in(text: str) -> dict[str, str]:
    """The fields of R that R.txt lists. Their numbers are only placeholders."""
    rows = (line.split() for line in text.splitlines())
    return {f"R.{row[1]}.{row[2]}": "" for row in rows if len(row) > 2}


def symbol_of(name: str) -> str:
    kind, _, rest = name.partition(" [")[0].partition("/")
    return f"R.{kind}.{re.sub('[.:-]', '_', rest)}"


def without_borrowed(found: Mapping[str, str]) -> dict[str, str]:
    """Before version 8, the Android plugin also lists in R.txt all that dependencies define."""
    own = {symbol_of(name) for name in found if "/" in name}
    styleables = {name for name in own if name.startswith("R.styleable.")}
    for field in (name for name in found if name.startswith("R.styleable.")):
        for mark in re.finditer("_", field[:200]):
            if field[: mark.start()] in styleables:  # R.styleable.Dial_tint, with R.attr.tint
                own |= {field, f"R.attr.{field[mark.end() :]}"}
    return {name: digest for name, digest in found.items() if "/" in name or name in own}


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
