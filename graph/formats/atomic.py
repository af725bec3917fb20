"""Writing a file whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError


@contextmanager
def whole_file(
    path: str | os.PathLike[str], inspect: Callable[[Path], None] | None = None
) -> Generator[BinaryIO]:
    """A file that takes the place of `path` only when the block and `inspect` end without raising.

    An existing file is replaced, never written into, so whatever maps it or links to it keeps the
    old bytes. A device or a pipe, such as /dev/stdout, cannot be replaced and gets a copy.
    """
    target = Path(path)
    device = target.parent in (Path("/dev"), Path("/dev/fd"))
    device |= os.path.exists(target) and not os.path.isfile(target)
    folder = Path(tempfile.gettempdir()) if device else target.parent
    draft = folder / f".patchstep-{secrets.token_hex(6)}{target.suffix[:16]}"
    try:
        with draft.open("xb") as file:
            yield file
        if inspect:
            inspect(draft)
        if device:
            with draft.open("rb") as source, target.open("wb") as file:
                shutil.copyfileobj(source, file)
            return
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()
