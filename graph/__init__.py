"""What a model is: the graph, its facts and ops, patches, the evaluator and the file formats."""

from .axes import AxesMapping
from .builder import Builder
from .commit import apply
from .delta import Delta
from .errors import EvaluationError, FactError, InputError, PatchError, Undetermined
from .evaluator import evaluate
from .expansion import FileOp
from .facts import Fact
from .formats import load
from .graph import Graph
from .node import Node, Wire
from .op import Context, Op
from .patch import Patch
from .region import Region

__all__ = [
    "AxesMapping",
    "Builder",
    "Context",
    "Delta",
    "EvaluationError",
    "Fact",
    "FactError",
    "FileOp",
    "Graph",
    "InputError",
    "Node",
    "Op",
    "Patch",
    "PatchError",
    "Region",
    "Undetermined",
    "Wire",
    "apply",
    "evaluate",
    "load",
]
