"""Gets a commit's Git LFS content into the mirror, from wherever `git clone` would get it."""

import asyncio
import json
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from agent import files, redact
from agent.errors import SourceError, UnusableSource
from agent.source.git import ALL_OF_LFS, common_dir_of, git, git_dir_of
from agent.source.mirror import Mirror
from agent.source.origin import Origin, bare

_POINTER = "^version https://git-lfs.github.com/spec/v1$"


def path_of(mirror: Mirror, sha256: str) -> Path:
    return mirror.path / "lfs" / "objects" / sha256[:2] / sha256[2:4] / sha256


async def fetch(
    mirror: Mirror, origin: Origin, commit: str, url: str, copy: Path | None, settings: str | None
) -> bool:
    """Says whether git-lfs is there. `copy` is the user's own repository, where there is one, and
    `settings` the commit whose .lfsconfig counts."""
    if not await asyncio.to_thread(shutil.which, "git-lfs"):
        found = await git(mirror.path, "grep", "-l", _POINTER, commit, check=False)
        if found.text:
            first = found.text.split("\n")[0].removeprefix(f"{commit}:")
            raise UnusableSource(
                f"{first} is stored in Git LFS, and git-lfs is not installed. Install it."
            )
        return False
    if not await lacking(mirror, commit):
        return True
    try:
        await _download(mirror, origin, commit, url, copy, settings)
        if damaged := await lacking(mirror, commit):
            raise SourceError(f"The copy of {min(damaged)[:10]} does not match its hash.")
    except SourceError as error:
        raise SourceError(
            f"Git LFS content of {commit[:10]} is not available from {redact.mask(url)}: "
            f"{str(error).rstrip('.')}. Push it there, or run `git lfs fetch` in the source."
        ) from error
    return True


async def lacking(mirror: Mirror, commit: str) -> set[str]:
    """The hashes of what the mirror lacks. Damaged files go: git-lfs looks only at their sizes."""
    listing = await git(mirror.path, *ALL_OF_LFS, "lfs", "ls-files", "--long", commit)

    def is_whole(sha256: str) -> bool:
        with suppress(FileNotFoundError):
            if files.remembered_digest(path := path_of(mirror, sha256)) == sha256:
                return True
            path.unlink()
        return False

    wanted = {line[:64] for line in listing.text.split("\n") if line[64:65] == " "}
    return await asyncio.to_thread(lambda: {each for each in wanted if not is_whole(each)})


async def _download(
    mirror: Mirror, origin: Origin, commit: str, url: str, copy: Path | None, lfsconfig: str | None
) -> None:
    env = origin.access(url)
    settings = {"remote.origin.url": Path(url).as_uri() if url[0] == "/" else bare(url)}
    # git-lfs looks beside the alternates before it asks the remote. It cannot ask one that is a
    # folder, since it would take our repository for that one.
    folder = unquote(url.removeprefix("file://")) if url.startswith("file:///") else url
    nearby = filter(None, [copy, git_dir_of(Path(folder)) if folder.startswith("/") else None])
    stores = (
        json.dumps(str(common_dir_of(each) / "objects"), ensure_ascii=False) for each in nearby
    )
    env["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = ":".join(stores)
    if copy:
        query = ("config", "-z", "--get-regexp", r"^(lfs\.url|remote\.origin\.lfsurl)$")
        for record in (await git(copy, *query, check=False)).text.split("\0")[:-1]:
            key, _, server = record.partition("\n")
            env |= origin.access(url, server)
            settings[key] = bare(server)
    options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
    # git-lfs reads .lfsconfig from the working tree, and knows which of its keys are safe.
    with TemporaryDirectory(prefix="aar-agent-lfs-") as name:
        tree, blob = Path(name), f"{lfsconfig}:.lfsconfig"
        (file := tree / ".lfsconfig").touch()
        if lfsconfig:
            await git(mirror.path, "cat-file", "blob", blob, stdout=file, check=False)
        command = (*options, *ALL_OF_LFS, "lfs", "fetch", "origin", commit)
        await git(mirror.path, *command, tree=tree, env=env)
