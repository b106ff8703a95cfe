"""Maven's layout, and the repositories that take it: folders, HTTP servers, S3 and Central."""

from agent.publish.bundle import problems_for
from agent.publish.folder import FolderRepository
from agent.publish.layout import File, Publication, Stamp
from agent.publish.pom import render_pom
from agent.publish.targets import check_target, publish_to

__all__ = [
    "File",
    "FolderRepository",
    "Publication",
    "Stamp",
    "check_target",
    "problems_for",
    "publish_to",
    "render_pom",
]
