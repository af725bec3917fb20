"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError


@contextmanager
def whole_file(path: str | os.PathLike[str]) -> Generator[BinaryIO]:
    """A file that takes the place of `path` only when the block ends without an exception.

    An existing file is replaced, never written into, so whatever maps it or links to it keeps the
    old bytes. A device or a pipe, such as /dev/stdout, cannot be replaced and is written directly.
    """
    target = Path(path)
    draft = target.parent / f".patchstep-{secrets.token_hex(6)}.tmp"
    try:
        device = target.parent in (Path("/dev"), Path("/dev/fd"))
        if device or (target.exists() and not target.is_file()):
            with target.open("wb") as file:
                yield file
            return
        with draft.open("xb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
