"""Detached signatures, made by gpg."""

from dataclasses import replace
from pathlib import Path

from agent.config.publish import Target
from agent.errors import PublishError, ToolError
from agent.process import tool
from agent.publish.layout import File, Publication


async def signed(target: Target, publication: Publication, scratch: Path) -> Publication:
    """The publication with an `.asc` for each file, if the target wants them."""
    if not target.gpg_key:
        return publication
    signatures = []
    for file in publication.files:
        path = scratch / f"{publication.name(file)}.asc"
        await sign(target, file.path, path)
        signatures.append(File(path, f"{file.extension}.asc", file.classifier))
    return replace(publication, files=(*publication.files, *signatures))


async def sign(target: Target, file: Path, signature: Path) -> None:
    argv = ["gpg", "--batch", "--no-tty", "--yes", f"--local-user={target.gpg_key}"]
    if target.gpg_home:
        argv.append(f"--homedir={target.gpg_home}")
    if target.gpg_passphrase:
        argv += ["--pinentry-mode=loopback", "--passphrase-fd=0"]
    else:
        argv.append("--pinentry-mode=error")  # nobody is there to answer a dialog
    argv += ["--armor", f"--output={signature}", "--detach-sign", "--", str(file)]
    passphrase = target.gpg_passphrase.get_secret_value() if target.gpg_passphrase else ""
    try:
        await tool.run(argv, stdin=f"{passphrase}\n".encode(), timeout=120)
    except ToolError as error:
        raise PublishError(
            f"Cannot sign for {target.label}: {' '.join(str(error).split()).rstrip('.')}. "
            "Check `gpg_key`, `gpg_home` and `gpg_passphrase`."
        ) from None
