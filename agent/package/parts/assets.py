from collections.abc import Mapping
from typing import Annotated

from pydantic import PlainSerializer

from agent.config.fields import Some, SourcePath
from agent.package.archive import Content, below
from agent.package.parts.base import Assembly, Contents, Part

# Release 0.1 took one folder, and a variant's stored key was made from that form.
_Folders = Annotated[Some[SourcePath], PlainSerializer(lambda v: v[0] if len(v) == 1 else v)]


class Assets(Part):
    reads = (("assets", "folder"),)
    in_source_set = {"assets": ("assets",)}

    assets: _Folders | None = None
    """Folders of the source to ship as `assets/`."""

    def entries(self, assembly: Assembly, earlier: Contents) -> Mapping[str, Content]:
        return below("assets", assembly.source.folders("assets", self.assets))
