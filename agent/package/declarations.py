"""The classes that a source file in a language other than Java would compile to.

This reads only the package and the top-level declarations, which is enough to tell a jar that
was built from the file from one that was not.
"""

import re
from pathlib import Path

LANGUAGES = {
    ".kt": "Kotlin",
    ".scala": "Scala",
    ".groovy": "Groovy",
    ".xtend": "Xtend",
    ".aidl": "AIDL",
    **dict.fromkeys((".clj", ".cljc"), "Clojure"),
    **dict.fromkeys((".rs", ".rscript", ".fs"), "RenderScript"),
}
Names = tuple[str, ...]  # what one class may be called in a jar, as in `com/example/Api`

_COMMENT_OR_TEXT = re.compile(
    r'''//[^\n]*|/\*(?:/\*.*?\*/|.)*?\*/|""".*?"""+|\'\'\'.*?\'\'\''''
    r"""|"(?:\\.|\$\{[^{}\n]*\}|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'""",
    re.DOTALL,
)
_BRACKETED = re.compile(r"\{[^{}]*\}|\([^(){}]*\)")
_PACKAGE = re.compile(r"\bpackage\s+(?!object\b)([\w.]+)")
_TYPE = r"(?<![\w:.])(?:class|interface|object|trait|enum|union)\s+(?!class\b)(\w+)"


def classes_of(path: Path) -> list[Names]:
    """Empty for a file that only has a source's suffix, or that declares nothing. Blocks."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    language = LANGUAGES[path.name[path.name.rindex(".") :]]
    if language == "RenderScript":  # Rust and shaders have the same suffixes, but no such line
        found = re.search(r"#\s*pragma\s+rs\s+java_package_name\s*\(\s*([\w.]+)", text)
        return [_within(found[1], f"ScriptC_{path.stem}")] if found else []
    if language == "Clojure":
        found = re.search(r"\(ns\s+(?:\^(?:\{[^}]*\}|\S+)\s+)*([\w.-]+)", text)
        name = (found[1] if found else path.stem).replace("-", "_").replace(".", "/")
        return [(f"{name}__init", name)]
    code = _top_level(text)
    package = ".".join(_PACKAGE.findall(code))
    if language == "Kotlin":
        return [_within(package, name) for name in _kotlin_classes(path.stem, text, code)]
    if language == "AIDL":  # `parcelable Name;` only announces a class that is written elsewhere
        bodies = re.findall(r"\b(?:interface|parcelable|enum|union)\s+(\w+)[^;@]*@", code)
        return [_within(package, name) for name in bodies]
    if language == "Scala":  # where indentation may stand for braces
        code = re.sub(r"(?m)^[ \t].*", "", code)
        code = re.sub(r"\bpackage\s+object\s+(\w+)", r"object \1/package", code)
    types = re.findall(_TYPE.replace(r"(\w+)", r"([\w/]+)"), code)
    script = _within(package, path.stem, f"{path.stem}$package")
    return [_within(package, name, f"{name}$") for name in types] or [script]


def _top_level(text: str) -> str:
    """The code without comments and literals, and with an `@` for each outermost bracket."""
    code, count = _COMMENT_OR_TEXT.sub(" ", text).replace("`", ""), 1
    while count:
        code, count = _BRACKETED.subn(" @ ", code)
    return code


def _kotlin_classes(stem: str, text: str, code: str) -> list[str]:
    code = re.sub(r"\bexpect\s.*", "", code)  # its `actual` may be an alias, which has no class
    names = re.findall(_TYPE, code)
    if re.search(r"\b(?:fun\b(?!\s+interface\b)|val\b|var\b)", code):
        renamed = re.search(r'@file\s*:[^@]*?\bJvmName\s*\(\s*(?:name\s*=\s*)?"([^"]+)"', text)
        name = re.sub(r"^(?=\d)|\W", "_", stem)
        names.append(renamed[1] if renamed else f"{name[:1].upper()}{name[1:]}Kt")
    return names


def _within(package: str, *names: str) -> Names:
    return tuple(f"{package.replace('.', '/')}/{name}".lstrip("/") for name in names)
