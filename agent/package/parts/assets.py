from collections.abc import Mapping

from agent.config.fields import SourcePath
from agent.package.archive import Content, below
from agent.package.parts.base import Assembly, Contents, Part


class Assets(Part):
    reads = (("assets", "folder"),)

    assets: SourcePath | None = None
    """A folder of the source to ship as `assets/`."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        return below("assets", assembly.source.folder("assets", self.assets))
