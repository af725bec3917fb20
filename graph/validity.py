"""The rules of a format that a model file breaks, so that a runtime would refuse to load it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from .errors import InputError


class Defect(NamedTuple):
    rule: str  # such as `unique-names`
    sentence: str
    cause: str = ""  # what tells two defects of one rule apart, however nodes are named
    wires: tuple[str, ...] = ()  # an output of the node, after one of each node that holds it
    inferred: bool = False  # it may only follow from a wrong shape or dtype further up

    @property
    def kind(self) -> tuple[str, str]:
        return self.rule, self.cause


class ModelFile(Protocol):
    """A model as its file has it, with what reading mends or drops."""

    def defects(self, original: "ModelFile | None" = None) -> Sequence[Defect]:
        """The `original` tells a call whose function is lost from an op that is merely unknown."""
        ...

    def store(self, path: Path) -> None:
        """Write it whole, with its defects. Raises InputError."""
        ...


class InvalidModel(InputError):
    """The file is not damaged, but has defects that leave no graph to read, such as a cycle."""

    def __init__(self, message: str, file: ModelFile) -> None:
        super().__init__(message)
        self.file = file
