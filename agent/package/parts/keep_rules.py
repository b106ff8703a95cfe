"""proguard.txt, which an app's R8 applies when it shrinks the app."""

from collections.abc import Mapping

from agent import files
from agent.config.fields import Some, SourcePath
from agent.errors import PackageError
from agent.package.archive import Content
from agent.package.parts.base import Assembly, Contents, Part
from agent.package.sources import jar_entries

_HEADING = "# Native code finds classes and members by name, which R8 cannot see."


class KeepRules(Part):
    """Rules that keep every class that is shipped, then the project's own.

    Keeping only the classes with native methods is not enough: native code also throws
    exceptions, builds results and reads the fields of whatever it is handed.
    """

    reads = (("proguard", "file"),)

    proguard: Some[SourcePath] = ()
    """Files of consumer rules in the source, shipped after the generated keep rules."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        patterns = {
            _pattern(entry.removesuffix(".class").replace("/", "."), assembly.identity.namespace)
            for jar in earlier.jars
            for entry in jar_entries(jar)
            if entry.endswith(".class") and not entry.startswith(("META-INF/", "module-info"))
        }
        lines = [_HEADING, *(f"-keep class {pattern} {{ *; }}" for pattern in sorted(patterns))]
        for name in self.proguard:
            try:
                text = files.decode(assembly.source.file("proguard", name).read_bytes())
            except UnicodeDecodeError:
                raise PackageError(f"{name} is not UTF-8. Save it as that.") from None
            lines += ["", *text.splitlines()]
        return {"proguard.txt": "".join(f"{line}\n" for line in lines).encode()}


def _pattern(name: str, namespace: str) -> str:
    if name.startswith(f"{namespace}."):
        return f"{namespace}.**"
    package = name.rpartition(".")[0]
    return f"{package}.*" if package else name  # a bare * would keep the whole app
