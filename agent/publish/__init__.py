"""Maven's layout, and the repositories that take it: folders, HTTP servers, S3 and Central."""

from agent.publish.folder import FolderRepository
from agent.publish.layout import File, Publication, Stamp
from agent.publish.pom import render_pom

__all__ = ["File", "FolderRepository", "Publication", "Stamp", "render_pom"]
