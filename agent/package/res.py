"""Merges `res` folders as Gradle does for a library: nothing is compiled or linked. Blocks."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from xml.dom.minidom import Element

from agent.errors import PackageError
from agent.package.android_xml import children, read_xml
from agent.package.archive import Content
from agent.package.symbols import Symbols

_FILE_TYPES = {
    *("anim", "animator", "color", "drawable", "font", "interpolator", "layout", "menu"),
    *("mipmap", "navigation", "raw", "transition", "xml"),
}
_TYPE_OF_TAG = {"string-array": "array", "integer-array": "array", "declare-styleable": "styleable"}
_NO_SYMBOL = ("macro", "overlayable", "java-symbol", "add-resource")
_IGNORED = re.compile(r"(.*/)?([._][^/]*/.*|\..*|.*~|thumbs\.db|picasa\.ini)", re.IGNORECASE)
_Key = tuple[str, str, str]  # a folder, a type and a name


@dataclass
class Res:
    symbols: Symbols = field(default_factory=Symbols)
    public: set[str] | None = None  # None where all are public
    has_vectors: bool = False
    _files: dict[_Key, Path] = field(default_factory=dict)
    _values: dict[_Key, Element] = field(default_factory=dict)
    _seen: dict[_Key, str] = field(default_factory=dict)

    def overlay(self, root: str, found: Mapping[str, Path]) -> None:
        """Add a folder's files, which win over those that were added before."""
        self._seen = {}
        for name, path in found.items():
            parts, shown = name.split("/"), str(PurePosixPath(root, name))
            if len(parts) != 2 or _IGNORED.fullmatch(name):
                continue  # Gradle passes over these too
            if parts[0].partition("-")[0] == "values":
                for element in children(read_xml(shown, path.read_bytes(), "resources")[1]):
                    self._add_value(parts[0], element, shown)
            else:
                self._add_file(parts[0], path, shown)

    def _claim(self, key: _Key, shown: str) -> _Key:
        # An id or an attribute may be declared wherever it is used.
        if key in self._seen and key[1] not in ("id", "attr", "styleable"):
            first = self._seen[key]
            where = f"twice in {shown}" if first == shown else f"in {first} and again in {shown}"
            raise PackageError(f"The resource {key[1]}/{key[2]} is {where}. Keep one of them.")
        self._seen[key] = shown
        return key

    def _add_file(self, folder: str, path: Path, shown: str) -> None:
        kind, name = folder.partition("-")[0], re.sub(r"(\.9)?\.[^.]*$", "", path.name)
        if kind not in _FILE_TYPES:
            raise PackageError(f"{shown}: {folder} is no folder of resources. Rename or move it.")
        if not re.fullmatch(r"[a-z_][a-z0-9_.]*", name):
            raise PackageError(f"{shown}: a resource's name takes a-z, 0-9 and _. Rename the file.")
        self._files[self._claim((folder, kind, name), shown)] = path
        self.symbols.add(kind, name)
        self.symbols.add(
            kind, name.partition(".")[0]
        )  # Gradle's name for a.tar.gz; aapt2's is a_tar
        if kind != "raw" and path.suffix == ".xml":
            root = read_xml(shown, path.read_bytes())[1]
            self.has_vectors |= root.tagName == "vector" and "-v" not in folder
            for element in (root, *root.getElementsByTagName("*")):
                for _, value in element.attributes.items():
                    self._add_new_id(value)

    def _add_new_id(self, value: str) -> None:
        if found := re.fullmatch(r"\s*@\+id/([\w.-]+)\s*", value):
            self.symbols.add("id", found[1])

    def _add_value(self, folder: str, element: Element, shown: str) -> None:
        tag, name = element.tagName, element.getAttribute("name")
        if tag == "public":  # an empty one makes all the others private
            named = [f"{element.getAttribute('type')} {name.replace('.', '_')}"] if name else []
            self.public = {*(self.public or ()), *named}
        if tag in ("public", "eat-comment", "skip"):
            return
        kind = element.getAttribute("type") if tag == "item" else _TYPE_OF_TAG.get(tag, tag)
        if not (name and re.fullmatch(r"[\w-]+", kind)):
            raise PackageError(f"{shown}: a <{tag}> lacks its name or its type. Add it.")
        # The product tells apart values that are otherwise the same.
        key = self._claim((folder, kind, name + element.getAttribute("product")), shown)
        if kind == "styleable" and key in self._values:
            key = (folder, kind, f"{name} {len(self._values)}")  # the app's build unites them
        self._values[key] = element
        if kind == "styleable":
            attributes = [each for each in children(element) if each.tagName == "attr"]
            self.symbols.add_styleable(name, [each.getAttribute("name") for each in attributes])
            for attribute in attributes:
                self._add_attribute(attribute)
        elif kind == "attr":
            self._add_attribute(element)
        elif tag not in _NO_SYMBOL:
            self.symbols.add(kind, name)
            for item in (element, *children(element)):
                self._add_new_id(getattr(item.firstChild, "data", ""))

    def _add_attribute(self, element: Element) -> None:
        if ":" not in (name := element.getAttribute("name")):  # else it is another package's
            self.symbols.add("attr", name)
        for choice in children(element):
            self.symbols.add("id", choice.getAttribute("name"))

    def entries(self) -> dict[str, Content]:
        """Each folder of values becomes one file."""
        entries: dict[str, Content] = {
            f"res/{folder}/{path.name}": path for (folder, _, _), path in self._files.items()
        }
        values = defaultdict(list)
        for (folder, _, _), element in sorted(self._values.items(), key=lambda item: item[0]):
            values[folder].append(f"    {_standing_alone(element)}\n")
        for folder, lines in values.items():
            head = '<?xml version="1.0" encoding="utf-8"?>\n<resources>\n'
            entries[f"res/{folder}/{folder}.xml"] = f"{head}{''.join(lines)}</resources>\n".encode()
        if self.public is not None:
            entries["public.txt"] = "".join(f"{line}\n" for line in sorted(self.public)).encode()
        return entries


def _standing_alone(element: Element) -> str:
    """With the declarations of the prefixes that it uses, such as `xliff:`."""
    text, root = element.toxml(), element.parentNode
    assert isinstance(root, Element)
    for name, value in root.attributes.items():
        is_used = name.startswith("xmlns:") and f"{name.removeprefix('xmlns:')}:" in text
        if is_used and not element.hasAttribute(name):
            element.setAttribute(name, value)
    return element.toxml()
