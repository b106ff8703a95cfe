"""Writing XML from nested values."""

import re
from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

# XML 1.0 cannot hold these, not even escaped.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def fill(parent: Element, children: Mapping[str, Any]) -> Element:
    """A mapping nests, a list repeats its tag, and whatever is empty is left out."""
    for tag, values in children.items():
        for value in values if isinstance(values, list) else [values]:
            child = SubElement(parent, tag)
            if isinstance(value, Mapping):
                fill(child, value)
            elif value is not None:
                child.text = _FORBIDDEN.sub("", str(value))
            if not child.text and len(child) == 0:
                parent.remove(child)
    return parent


def serialise(root: Element) -> bytes:
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'.encode()
