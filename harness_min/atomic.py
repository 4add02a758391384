"""Write a file whole or not at all."""

import os
import secrets
import stat
from pathlib import Path


def write(file: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Replace `file` in one step, making its folder if need be. Text is written as UTF-8.

    A file keeps its permissions. A link is replaced, never written through. With `durable`, the
    content survives a power cut too. An OSError names `file`, also when the disk is full.
    """
    draft = file.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            if file.is_file() and not file.is_symlink():
                draft.chmod(stat.S_IMODE(file.stat().st_mode))
            draft.replace(file)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
