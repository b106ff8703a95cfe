"""Reads a manifest or a resource file, in a form that can be written out again."""

from xml.dom import minidom
from xml.parsers.expat import ExpatError

from agent.errors import PackageError

_KINDS = {"manifest": "Android manifest", "resources": "file of values"}


def read_xml(
    name: object, text: bytes, tag: str | None = None
) -> tuple[minidom.Document, minidom.Element]:
    """The document and its root, which must be a `tag`."""
    # Unlike ElementTree, minidom keeps prefixes, which `tools:replace` values refer to.
    try:
        document = minidom.parseString(text)
    except (ExpatError, LookupError, ValueError) as error:
        raise PackageError(f"{name} is not well-formed XML: {error}. Correct it.") from None
    root = document.documentElement
    assert root
    if tag and root.tagName != tag:
        raise PackageError(f"{name} is no {_KINDS[tag]}: its root must be <{tag}>.")
    return document, root


def children(element: minidom.Element) -> list[minidom.Element]:
    return [node for node in element.childNodes if isinstance(node, minidom.Element)]
