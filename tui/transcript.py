"""What the engine's process prints. It goes to a file, so that it outlives a crash."""

import codecs
import os
import shutil
from tempfile import NamedTemporaryFile
from typing import BinaryIO

MOST_AT_ONCE = 200_000  # bytes; a rule that prints in an endless loop must not stall the screen


class Transcript:
    def __init__(self, log: BinaryIO, folder: str | None = None) -> None:
        """`log` is unbuffered, so that all who inherit it know how far it has been read."""
        self._log, self._folder = log, folder
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def take(self) -> str:
        """What is new. Of a flood it gives both ends, and the name of a file with all of it."""
        start, end = self._log.tell(), os.fstat(self._log.fileno()).st_size
        if end - start <= MOST_AT_ONCE:
            return self._decode(self._log.read(end - start))
        with NamedTemporaryFile(
            prefix="printed-", suffix=".txt", dir=self._folder, delete=False
        ) as whole:
            shutil.copyfileobj(self._log, whole)
        half, end = MOST_AT_ONCE // 2, self._log.tell()
        head, tail = (os.pread(self._log.fileno(), half, at) for at in (start, end - half))
        gap = f"\n… All {end - start:,} bytes are in {whole.name}, until this run is left …\n"
        return self._decode(head) + gap + self._decode(tail)
