"""Python's operators, for the wires of a pattern and for those that a rule makes."""

from typing import Any, Generic, NamedTuple, TypeVar

from ..op import Op
from ..ops import Binary, Unary

T = TypeVar("T")


class Operator(NamedTuple):
    file_op: str
    core_op: Op | None

    @property
    def labels(self) -> tuple[str, str]:
        """As ONNX and the core ops spell it, and as NNEF does."""
        return self.file_op, self.file_op.lower()


ADD, SUB, MUL, DIV, POW = (
    Operator(kind.title(), Binary(kind)) for kind in ("add", "sub", "mul", "div", "pow")
)
NEG, ABS = Operator("Neg", Unary("neg")), Operator("Abs", Unary("abs"))
MATMUL = Operator("MatMul", None)


class Operators(Generic[T]):
    __array_priority__ = 1000  # so that numpy leaves `array * self` to us

    def operate(self, operator: Operator, *operands: Any) -> T:
        raise NotImplementedError

    def __add__(self, other: Any) -> T:
        return self.operate(ADD, self, other)

    def __radd__(self, other: Any) -> T:
        return self.operate(ADD, other, self)

    def __sub__(self, other: Any) -> T:
        return self.operate(SUB, self, other)

    def __rsub__(self, other: Any) -> T:
        return self.operate(SUB, other, self)

    def __mul__(self, other: Any) -> T:
        return self.operate(MUL, self, other)

    def __rmul__(self, other: Any) -> T:
        return self.operate(MUL, other, self)

    def __truediv__(self, other: Any) -> T:
        return self.operate(DIV, self, other)

    def __rtruediv__(self, other: Any) -> T:
        return self.operate(DIV, other, self)

    def __pow__(self, other: Any) -> T:
        return self.operate(POW, self, other)

    def __rpow__(self, other: Any) -> T:
        return self.operate(POW, other, self)

    def __matmul__(self, other: Any) -> T:
        return self.operate(MATMUL, self, other)

    def __rmatmul__(self, other: Any) -> T:
        return self.operate(MATMUL, other, self)

    def __neg__(self) -> T:
        return self.operate(NEG, self)

    def __abs__(self) -> T:
        return self.operate(ABS, self)
