from collections.abc import Iterable, Mapping

from agent.config.fields import SourcePath
from agent.model import NamedPath, named
from agent.package.archive import Content, below
from agent.package.parts.base import Assembly, Contents, Part


class Assets(Part):
    assets: SourcePath | None = None
    """A folder of the source to ship as `assets/`."""

    def paths(self) -> Iterable[NamedPath]:
        return named("assets", "folder", self.assets)

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        return below("assets", assembly.source.folder("assets", self.assets))
