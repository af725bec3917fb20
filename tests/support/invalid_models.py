"""Small models, each with the rule of ONNX that it breaks, or with none although it looks odd."""

import onnx

from tests.support.oracle import session

HEAD = "g (float[2] x, bool c) => (float[2] y)"
NEG = "b () => (float[2] q) { q = Neg(x) }"


def is_loaded(model):
    try:
        session(model)
    except Exception:  # onnxruntime's errors share no other base
        return False
    return True


def text(body, head=HEAD, opsets='"" : 17', ir=10, functions=""):
    return onnx.parser.parse_model(
        f"<ir_version: {ir}, opset_import: [{opsets}]> {head} {{ {body} }} {functions}"
    )


def branch(nodes, output="float[2] p", above="", below=""):
    then = f"a () => ({output}) {{ {nodes} }}"
    return text(f"{above} y = If(c) <then_branch = {then}, else_branch = {NEG}> {below}")


def loop(nodes, carried="float[2] v", result="float[2] w"):
    body = f"b (int64 i, bool go, {carried}) => (bool on, {result}) {{ on = Not(go) {nodes} }}"
    return text(f'y = Loop("", c, x) <body = {body}>')


def call(nodes, opset=17, inputs="x"):
    function = f'<domain: "f", opset_import: ["" : {opset}]> F <k> (a) => (b) {{ {nodes} }}'
    return text(f"y = f.F <k = 0> ({inputs})", opsets='"" : 17, "f" : 1', functions=function)


def holding(declared, body="t = Neg(x) y = Neg(t)", **settings):
    return text(body, f"{HEAD} <{declared}>", **settings)


INVALID = {
    "op too new": ("unknown-op", text("y = Mish(x)")),
    "op of no opset": ("unknown-op", text("y = Nonsense(x)")),
    "deprecated op": ("unknown-op", holding("float[1] s = {1}", "y = Upsample(x, s)")),
    "no import": ("opset-import", text("y = other.Op(x)")),
    "opset too new": ("opset-import", text("y = Neg(x)", opsets='"" : 99')),
    "input type": ("type-constraint", holding("int32[1] s = {2}", "y = Reshape(x, s)")),
    "numbers as a condition": ("type-constraint", text("y = Where(x, x, x)")),
    "type variable": ("type-constraint", holding("double k = {2}", "y = Add(x, k)")),
    "output type": ("type-constraint", text("t = Cast<to = 17>(x) y = Cast<to = 1>(t)")),
    "unknown attribute": ("node-form", text("y = Neg<axis = 1>(x)")),
    "attribute type": ("node-form", text("y = Elu<alpha = 1>(x)")),
    "missing attribute": ("node-form", text("y = Concat(x)")),
    "input count": ("node-form", text("y = Add(x)")),
    "blank input": ("node-form", text('y = Add(x, "")')),
    "broadcast": ("shape-conflict", holding("float[3] k = {1, 2, 3}", "y = Add(x, k)")),
    "axis": ("shape-conflict", text("y = Softmax<axis = 1>(x)")),
    "output dtype": ("declared-type", text("y = Cast<to = 11>(x)")),
    "stale dtype": ("declared-type", holding("int64[2] t")),
    "stale shape that is believed": (
        "shape-conflict",
        holding("float[3] t", "s = Shape(x) z = Abs(s) t = Reshape(x, z) y = Add(t, x)"),
    ),
    "default": ("declared-type", holding("double[2] x = {1, 2}")),
    "default's shape": ("declared-type", holding("float[3] x = {1, 2, 3}")),
    "node names": ("unique-names", text("[n] t = Neg(x) [n] y = Neg(t)")),
    "produced twice": ("single-assignment", text("y = Neg(x) y = Abs(x)")),
    "weight produced": ("single-assignment", holding("float[2] t = {1, 2}")),
    "dangling": ("undefined-wire", text("y = Neg(t)")),
    "dangling output": ("undefined-wire", text("t = Neg(x)")),
    "cycle": ("undefined-wire", text("t = Add(x, y) y = Neg(t)")),
    "IR too new": ("ir-version", text("y = Neg(x)", ir=99)),
    "outer output": ("outer-output", branch("", "float[2] x")),
    "outer wire as output": ("outer-output", branch("", "float[2] t", "t = Abs(x)")),
    "shadow": ("single-assignment", branch("t = Neg(x) p = Neg(t)", above="t = Abs(x)")),
    "order in a body": ("undefined-wire", branch("p = Neg(t) t = Neg(x)")),
    "names in a body": ("unique-names", branch("[n] t = Neg(x) [n] p = Neg(t)")),
    "stale shape of an outer wire": (
        "declared-type",
        text(
            "t = Abs(x) y = If(c) <then_branch = "
            f"a () => (float[2] p) <float[3] t> {{ p = Neg(t) }}, else_branch = {NEG}>"
        ),
    ),
    "op in a body": ("unknown-op", branch("p = Mish(x)")),
    "dangling in a body": ("undefined-wire", branch("p = Neg(t)")),
    "branches differ": ("shape-conflict", branch("p = Cast<to = 7>(x)", "int64[2] p")),
    "carried type": ("shape-conflict", loop("w = Neg(v)", "double[2] v", "double[2] w")),
    "names in a function": ("unique-names", call("[n] t = Neg(a) [n] b = Neg(t)")),
    "function of a newer opset": ("unknown-op", call("b = Mish(a)", opset=18)),
    "inputs of a call": ("node-form", call("b = Neg(a)", inputs="x, x")),
    "op in a function": ("unknown-op", call("b = Mish(a)")),
    "type in a function": ("type-constraint", call("b = Not(a)")),
    "dangling in a function": ("undefined-wire", call("b = Neg(t)")),
}

INVALID_BUT_LOADED = {
    "output length": ("declared-type", text("y = Concat<axis = 0>(x, x)")),
    "output rank": ("declared-type", text("y = Flatten(x)")),
    "no import of a known domain": ("opset-import", text("y = ai.onnx.ml.Binarizer(x)")),
    "IR too old": ("ir-version", holding("float k = {1}", "y = Add(x, k)", ir=3)),
}

VALID = {
    "out of order": text("y = Neg(t) t = Neg(x)"),
    "stale shape": holding("float[3] t"),
    "stale rank": holding("float[3, 1] t"),
    "declaration of nothing": holding("int64[3] gone"),
    "onnxruntime's op": text("y = com.microsoft.Gelu(x)", opsets='"" : 17, "com.microsoft" : 1'),
    "onnxruntime's op with no import": text("y = com.microsoft.Gelu(x)"),
    "early LayerNormalization": text("y = LayerNormalization(x, x)", opsets='"" : 13'),
    "onnxruntime's op in ONNX's domain": text("y = SimplifiedLayerNormalization(x, x)"),
    "input as output": text("", "g (float[2] x) => (float[2] x)"),
    "weight twice": holding("float k = {1}, float k = {1}", "y = Add(x, k)"),
    "one name in two graphs": branch("[n] p = Neg(t)", above="[n] t = Abs(x)"),
    "one wire in both branches": branch("q = Abs(x)", "float[2] q"),
    "name of a later wire": branch("t = Neg(x) p = Neg(t)", below="t = Abs(y)"),
    "name of the host's output": branch("y = Abs(x)", "float[2] y"),
    "stale shape of a branch": branch("p = Abs(x)", "float[1, 2] p"),
    "body's input shadows": loop("w = Neg(x)", "float[2] x"),
    "body returns its input": loop("", result="float[2] v"),
    "function": call("b = Softmax<axis: int = @k>(a)"),
    "stale type of a weight": holding("float k = {1}, int64 k", "y = Add(x, k)"),
    "name of a Constant": text("[n] k = Constant<value = float {1}>() [n] y = Add(x, k)"),
    "captures a later wire": branch("p = Neg(t)", below="t = Abs(x)"),
    "older function": call("b = Neg(a)", opset=14),
}
