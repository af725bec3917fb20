"""What `--with` names: a known tool, a name in a Python file, or a command.

The screen's process uses this to know which files to watch, so it imports nothing heavy.
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

TOOLS = ("onnxscript", "onnxoptimizer", "onnxslim", "onnxsim", "onnxruntime")
_PLACEHOLDER = re.compile(r"\{(in|out)\}")
_SHELL_WORDS = frozenset(["|", "||", "&&", "<", ">", ">>", "2>", "2>&1"])
_SCRIPTS = ".py", ".sh"


class NameInFile(NamedTuple):
    file: Path
    name: str


class Program(NamedTuple):
    """A command, split as a shell would split it. No shell runs it."""

    words: tuple[str, ...]

    @property
    def name(self) -> str:
        """That of its script, which says more than `python` does."""
        scripts = (word for word in self.words[1:] if word.endswith(_SCRIPTS) and _is_file(word))
        return Path(next(scripts, self.words[0])).name

    def arguments(self, source: Path, result: Path) -> list[str]:
        """A word that names a file stays as it is, whatever braces it has."""
        paths = {"in": str(source), "out": str(result)}
        return [
            word if _is_file(word) else _PLACEHOLDER.sub(lambda found: paths[found[1]], word)
            for word in self.words
        ]

    def files(self) -> list[Path]:
        """The program, and each file that is named: alone, after `=` or `-m`, or for `sh -c`."""
        names = [shutil.which(self.words[0]) or self.words[0]]
        for before, word in zip(self.words, self.words[1:], strict=False):
            names += [word, word.partition("=")[2]]
            if before == "-m":
                module = os.path.join(*word.split("."))
                names += [f"{module}.py", os.path.join(module, "__main__.py")]
            with suppress(ValueError):
                names += shlex.split(word)
        return [Path(name) for name in dict.fromkeys(names) if _is_file(name)]

    def may_write(self, file: Path) -> bool:
        """Whether one of its files may be an output, such as a log, rather than its code."""
        return not (
            file.suffix in _SCRIPTS or file in map(Path, self.words[:2]) or os.access(file, os.X_OK)
        )


def parse_with(text: str) -> str | NameInFile | Program:
    """A single word is a tool's name, known or not. Raises ValueError, with a line for the user."""
    file, _, name = text.rpartition(":")
    file, has_placeholder = os.path.expanduser(file), _PLACEHOLDER.search(text)
    if file.endswith(".py") and (_is_file(file) or not has_placeholder):
        if not name:
            raise ValueError(f"--with needs a name after {text}")
        if not _is_file(file):
            raise ValueError(f"{file}: there is no such file")
        return NameInFile(Path(file), name)
    if text.lower() in TOOLS:
        return text.lower()
    is_word = not has_placeholder and len(text.split()) < 2
    if text.endswith(".py") and (is_word or _is_file(text)):
        raise ValueError(f"--with needs the name of what to run in that file, as in {text}:NAME")
    if is_word and not shutil.which(text) and os.sep not in text:
        return text
    return _program(text)


def _program(text: str) -> Program:
    try:
        words = [os.path.expanduser(word) for word in shlex.split(text)]
    except ValueError as error:
        raise ValueError(f"the command of --with cannot be split into words: {error}") from None
    found = {name for word in words if not _is_file(word) for name in _PLACEHOLDER.findall(word)}
    if missing := [f"{{{name}}}" for name in ("in", "out") if name not in found]:
        raise ValueError(
            f"the command of --with lacks {' and '.join(missing)}; "
            "it must read a model from {in} and write one to {out}"
        )
    if operator := next((word for word in words if word in _SHELL_WORDS), None):
        raise ValueError(f"no shell runs the command of --with; for {operator} use sh -c '…'")
    if not shutil.which(program := words[0]):
        if not _is_file(program):
            raise ValueError(f"{program}: there is no such program")
        if not os.access(program, os.X_OK):
            raise ValueError(f"{program} is not executable; put its interpreter before it")
        raise ValueError(f"{program} is not on the PATH; write ./{program}")
    return Program(tuple(words))


def _is_file(word: str) -> bool:
    return os.path.isfile(word)  # unlike Path's, it takes a word that is too long for a name
