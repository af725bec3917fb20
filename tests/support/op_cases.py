"""One small model per corner of an op, as `opset | inputs | nodes`. Outputs are y, y2 and y3.

An input is `name[dims]`, float unless a type precedes it. `c(...)` is a vector of int64 and
`f(...)` one of float. `#3` is an int64 scalar and `#3.0` a float one.
"""

import re

import numpy as np
import onnx

from support.text import proto

_TABLE = """
 7 | x[N,3] w[3] | y = Sum(x, x, x)
13 | x[N,3] w[3] | y = Mean(x, w, x)
13 | x[N,1] w[M] | y = Max(x, w, #0.1)
13 | x[N,M] | y = Mod <fmod=1> (x, #0.7)
13 | int64 x[N,M] | t = Sub(x, #2) y = Mod(t, #-3) y2 = Div(t, #-2)
15 | x[N,M] | y = Pow(x, #3) y2 = Pow(x, #2.0)
 7 | x[N,M] | y = Clip <min=-0.5> (x)
13 | x[N,M] | y = Clip(x, , #0.3) y2 = Clip(x, #0.5, #-0.5)
13 | x[N,M] | t = Div(x, #0.0) y = IsInf <detect_negative=0> (t)
13 | x[N,M] | y = Erf(x) y2 = Sigmoid(x) y3 = Softplus(x)
 7 | x[N,M] | y = LeakyRelu(x) y2 = LeakyRelu <alpha=-2.0> (x) y3 = Softsign(x)
 9 | x[N,3,M] s[3,1] | y = PRelu(x, s)
12 | x[N,M] | y = Elu <alpha=0.5> (x) y2 = Selu(x) y3 = Celu <alpha=2.0> (x)
14 | x[N,M] | y = HardSigmoid(x) y2 = HardSwish(x) y3 = ThresholdedRelu <alpha=0.2> (x)
20 | x[N,M] | y = Gelu(x) y2 = Gelu <approximate="tanh"> (x) y3 = Mish(x)
 7 | x[N,M] | y = Dropout(x)
13 | x[N,M] | y, y2 = Dropout(x, #0.5)
13 | a[N,2,M,3] b[2,3,4] v[3] | y = MatMul(a, b) y2 = MatMul(a, v) y3 = MatMul(v, b)
 7 | a[3,N] b[4,3] c[4] | y = Gemm <transA=1, transB=1, alpha=0.5, beta=2.0> (a, b, c)
12 | a[N,2,M] b[M,3] | y = Einsum <equation="nij,jk"> (a, b)
12 | a[N,3,3] | y = Einsum <equation="...ii ->...i"> (a) y2 = Einsum <equation="nij->"> (a)
11 | x[N,3,M] | y = Softmax(x) y2 = LogSoftmax <axis=-2> (x) y3 = Hardmax(x)
13 | x[N,3,M] | y = Softmax <axis=1> (x) y2 = LogSoftmax(x) y3 = Hardmax <axis=0> (x)
11 | x[N,3,M] | y = ReduceL1 <axes=[-1]> (x) y2 = ReduceL2 <keepdims=0> (x)
13 | x[N,3,M] | y = ReduceSum(x, c(0,2)) y2 = ReduceProd <axes=[1], keepdims=0> (x)
18 | x[N,3,M] | y = ReduceLogSumExp(x, c(1)) y2 = ReduceSumSquare(x) y3 = ReduceMin(x, c(-1))
18 | x[N,M] | t = Abs(x) y = ReduceLogSum(t, c(1)) y2 = ReduceMean <noop_with_empty_axes=1> (x)
15 | x[N,M] int32 k[] | t = Mul(x, #9.0) y = CastLike(t, k) y2 = Cast <to=9> (y)
12 | int64 x[N,3,M] | y = ArgMax <axis=1, select_last_index=1> (x) y2 = ArgMin <keepdims=0> (x)
14 | x[N,M] | y = CumSum <exclusive=1, reverse=1> (x, #-1) y2 = CumSum(x, c(0))
 7 | x[N,5] | y, y2 = TopK <k=2> (x)
11 | int64 x[5,M] | y, y2 = TopK <axis=0, largest=0> (x, c(3))
 7 | x[N,2,M] s[2] b[2] m[2] | v = Abs(m) y = BatchNormalization(x, s, b, m, v)
 7 | x[N,2,3] s[2,3] | v = Abs(s) y = BatchNormalization <spatial=0> (x, s, s, s, v)
15 | x[N,2] s[2] b[2] m[2] | v = Abs(m) y = BatchNormalization <epsilon=0.1> (x, s, b, m, v)
17 | x[N,3,4] s[3,4] b[3,4] | y, y2, y3 = LayerNormalization <axis=1> (x, s, b)
23 | x[N,M,4] s[4] | y = RMSNormalization(x, s)
 7 | x[N,2,M,3] s[2] b[2] | y = InstanceNormalization(x, s, b)
21 | x[N,4,M,3] s[4] b[4] | y = GroupNormalization <num_groups=2> (x, s, b)
13 | x[N,4,M,3] | y = LRN <size=3> (x) y2 = LpNormalization <axis=1> (x)
 7 | x[N,3,M,2] | y = GlobalAveragePool(x) y2 = GlobalMaxPool(x) y3 = GlobalLpPool <p=3> (x)
11 | x[N,4,M,5] w[6,2,3,2] b[6] | y = Conv <group=2, pads=[2,0,1,1], dilations=[1,2]> (x, w, b)
11 | x[N,3,M] w[4,3,1] b[4] | y = Conv(x, w, b) y2 = Conv <strides=[2]> (x, w)
11 | x[N,3,M] w[3,1,4] | y = Conv <group=3, auto_pad="SAME_LOWER", strides=[3]> (x, w)
11 | x[1,2,M,3,4] w[2,2,2,2,2] | y = Conv <auto_pad="SAME_UPPER"> (x, w)
11 | x[N,4,M] w[4,3,3] b[6] | y = ConvTranspose <group=2, strides=[2], pads=[1,0]> (x, w, b)
11 | x[N,2,M,3] w[2,3,1,2] | y = ConvTranspose <strides=[1,3], output_padding=[0,2]> (x, w)
11 | x[N,2,M] w[2,3,3] | y = ConvTranspose <strides=[2], auto_pad="SAME_UPPER"> (x, w)
11 | x[N,2,3] w[2,3,3] b[3] | y = ConvTranspose <strides=[3], output_shape=[10]> (x, w, b)
12 | x[N,2,M,6] | y = MaxPool <kernel_shape=[1,3], strides=[1,2], pads=[0,1,0,1]> (x)
12 | x[N,2,M] | y = MaxPool <kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1> (x)
12 | x[N,2,8] | y = MaxPool <kernel_shape=[2], strides=[3], dilations=[3], ceil_mode=1> (x)
12 | x[N,2,M] | y = MaxPool <kernel_shape=[2], strides=[3], pads=[1,1], ceil_mode=1> (x)
12 | x[N,2,5,4] | y, y2 = MaxPool <kernel_shape=[2,2], strides=[2,2]> (x)
11 | x[N,2,M] | y = AveragePool <kernel_shape=[3], strides=[2], auto_pad="SAME_UPPER"> (x)
19 | x[N,2,3,4] | y = AveragePool <kernel_shape=[999,999], strides=[999,999], ceil_mode=1> (x)
12 | x[N,2,3,5] | y = MaxPool <kernel_shape=[7,2], strides=[7,2], pads=[1,0,1,0], ceil_mode=1> (x)
19 | x[N,2,M] | y = AveragePool <kernel_shape=[3], pads=[1,2], count_include_pad=1> (x)
19 | x[N,2,M] | y = AveragePool <kernel_shape=[3], strides=[2], pads=[1,1], ceil_mode=1,
       count_include_pad=1> (x)
18 | x[N,2,5] | y = LpPool <kernel_shape=[2], p=3, strides=[2]> (x)
 9 | x[N,M] | y = Slice <starts=[1,-3], ends=[1000,-1]> (x)
13 | x[N,M] | y = Slice(x, c(-2), c(-100), c(1), c(-2)) y2 = Slice(x, c(-9), c(-99), c(0), c(-1))
11 | x[N,6] | y, y2 = Split <axis=-1, split=[2,4]> (x)
18 | x[7,M] | y, y2, y3 = Split <num_outputs=3> (x)
 7 | x[N,M] | y = Pad <pads=[0,2,1,-1], value=1.5> (x)
18 | x[N,4] | y = Pad <mode="reflect"> (x, c(2,-1), , c(-1)) y2 = Pad <mode="edge"> (x, c(1,0,0,2))
13 | x[N,M] | s = Shape(x) t = Sub(s, #3) p = Concat <axis=0> (c(2,2), t) y = Pad(x, p)
14 | x[2,N,M] | y = Trilu(x) y2 = Trilu <upper=0> (x, #-1) t = Less(x, #0.0) y3 = Trilu(t)
11 | x[N,1,M,1] | y = Squeeze <axes=[3,-3]> (x) y2 = Unsqueeze <axes=[5,0]> (x)
13 | x[N,3,M] | y = Flatten <axis=-1> (x) y2 = Size(x) y3 = Reshape(x, c(0,-1))
13 | x[N,1,M] | y = Expand(x, c(2,1,3,1)) y2 = Tile(x, c(1,2,3)) y3 = Transpose(x)
13 | x[N,8,M,2] | y = DepthToSpace <blocksize=2, mode="CRD"> (x) y2 = SpaceToDepth <blocksize=2> (y)
11 | x[N] | n = Size(x) y = Range(n, #0, #-2) m = Cast <to=1> (n) y2 = Range(#0.5, m, #0.75)
13 | x[N,4,M] int64 i[2,M] | y = Gather <axis=1> (x, i) y2 = Gather <axis=-1> (x, #-1)
13 | x[N,4,3] int64 i[N,M,2] | y = GatherElements <axis=1> (x, i)
13 | x[N,4,3] int64 i[N,M,1] | y = GatherND <batch_dims=1> (x, i)
13 | x[4,4,N] int64 i[M,2] | y = GatherND(x, i)
18 | x[4,N] int64 i[M,1] u[M,N] | y = ScatterND <reduction="add"> (x, i, u)
18 | x[4,N] int64 i[M,N] u[M,N] | y = ScatterElements <reduction="max"> (x, i, u)
 9 | x[N,4] int64 i[N,1] u[N,1] | y = Scatter <axis=1> (x, i, u)
13 | x[N,M] | t = Less(x, #0.0) k = NonZero(t) i = Transpose(k) y = GatherND(x, i)
11 | x[N,5] | s = SplitToSequence <axis=1> (x, #2) y = SequenceAt(s, #-1) y2 = SequenceLength(s)
11 | x[N,M] w[N,M] | s = SequenceConstruct(x, x) t = SequenceInsert(s, w, #2)
       u = SequenceErase(t, #0) y = ConcatFromSequence <axis=-1, new_axis=1> (u)
11 | x[N,M] | s = SplitToSequence <keepdims=0> (x) y = ConcatFromSequence <axis=0> (s)
 7 | x[N,2,M,3] | y = Upsample <scales=[1.0,1.0,2.0,1.5]> (x)
10 | x[N,2,M,6] | y = Resize(x, f(1,1,2,0.6)) y2 = Resize <mode="linear"> (x, f(1,1,2,1.5))
13 | x[N,2,M,4] | y = Resize <mode="cubic"> (x, , f(1,1,2,0.75)) y2 = Resize(x, , f(1,1,3,1))
18 | x[N,2,M,9] | y = Resize <mode="linear", antialias=1, axes=[2,3]> (x, , , c(3,4))
10 | x[N,2,5,5] | r = Constant <value = float[1,4] {0,0,3,4}> ()
       y = RoiAlign <output_height=2, sampling_ratio=2> (x, r, c(0))
 7 | x[N,2,6,7] | r = Constant <value = float[2,5] {0,1,0,9,7, 0,-3,5,20,6}> ()
       y = MaxRoiPool <pooled_shape=[2,3], spatial_scale=0.5> (x, r)
13 | x[N,M,4] w[4,2,3] | y = Einsum <equation="ibh,hnd->nibd"> (x, w)
16 | x[N,2,3,4] g[N,M,2,2] | y = GridSample <padding_mode="reflection"> (x, g)
       y2 = GridSample <mode="nearest", padding_mode="border", align_corners=1> (x, g)
20 | x[N,2,3,4,2] g[N,M,2,2,3] | y = GridSample <align_corners=1> (x, g)
16 | x[2,3,5,6] r[2,4] | s = Mul(r, #4.0) y = RoiAlign <output_width=3> (x, s, c(1,0))
11 | b[N,9,4] s[N,2,9] | y = NonMaxSuppression(b, s, c(4), f(0.1), f(-0.5))
11 | t[N,9,4] s[N,2,9] | b = Abs(t)
       y = NonMaxSuppression <center_point_box=1> (b, s, c(9), f(0.2))
16 | x[N,2,3,4] g[N,M,2,2] | y = GridSample(x, g) y2 = GridSample <mode="bicubic"> (x, g)
10 | x[N,M] | y = QuantizeLinear(x, #0.02) y2 = DequantizeLinear(y, #0.5)
13 | x[N,3,M] | z = Constant <value = int8[3] {1,-2,0}> ()
       y = QuantizeLinear(x, f(0.1,0.01,1), z) y2 = DequantizeLinear(y, f(1,2,3), z)
11 | x[N,3] uint8 w[3,M] | q, y2, z = DynamicQuantizeLinear(x) y = MatMulInteger(q, w, z)
10 | uint8 x[N,2,M] uint8 w[3,2,2] uint8 z[] | y = ConvInteger <pads=[1,1]> (x, w, z)
       y2 = QLinearConv <pads=[1,1]> (x, #0.3, z, w, f(0.1,0.21,0.33), z, #0.0713, z)
10 | uint8 a[N,3] uint8 b[3,M] uint8 z[] | y = QLinearMatMul(a, #0.3, z, b, #0.21, z, #0.11, z)
23 | q[N,4,M,2] k[N,2,M,2] v[N,2,M,3] | y = Attention <is_causal=1> (q, k, v)
23 | q[N,M,4] k[N,3,4] m[M,3] | y = Attention <q_num_heads=2, kv_num_heads=2> (q, k, k, m)
23 | q[N,2,M,2] p[N,2,3,2] | y, y2, y3 = Attention <is_causal=1, softcap=2.0> (q, q, q, , p, p)
14 | x[3,N,2] w[2,12,2] r[2,12,3] b[2,24] h[2,N,3] p[2,9] |
       y, y2, y3 = LSTM <hidden_size=3, direction="bidirectional"> (x, w, r, b, , h, h, p)
14 | x[M,N,2] w[1,12,2] r[1,12,3] | y, y2 = LSTM <hidden_size=3, clip=0.5,
       input_forget=1> (x, w, r)
 7 | x[2,N,2] w[1,9,2] r[1,9,3] b[1,18] | y = GRU <hidden_size=3,
       linear_before_reset=1> (x, w, r, b)
14 | x[4,N,2] w[2,9,2] r[2,9,3] b[2,18] int32 n[N] |
       y, y2 = GRU <hidden_size=3, direction="bidirectional"> (x, w, r, b, n)
14 | x[M,N,2] w[1,3,2] r[1,3,3] | y, y2 = RNN <hidden_size=3, direction="reverse",
       activations=["LeakyRelu"], activation_alpha=[0.3]> (x, w, r)
"""

CASES = [" ".join(entry.split()) for entry in re.split(r"\n(?! {3})", _TABLE.strip("\n"))]


def case_id(case):
    opset, _, nodes = case.split("|")
    return "-".join([*dict.fromkeys(re.findall(r"= ([A-Z]\w+)", nodes)), opset.strip()])


def case_model(case, floats="float"):
    opset, inputs, nodes = case.split("|")
    weights = []

    def weight(kind, values):
        weights.append(f"{kind} k{len(weights)} = {{{values}}}")
        return f"k{len(weights) - 1}"

    def vector(found):
        kind = "int64" if found[1] == "c" else "float"
        return weight(f"{kind}[{found[2].count(',') + 1}]", found[2])

    nodes = re.sub(r"\b([cf])\(([-\d.,]+)\)", vector, nodes)
    nodes = re.sub(
        r"#([-\d.]+)", lambda m: weight("float" if "." in m[1] else "int64", m[1]), nodes
    )
    declared = [
        f"{kind or floats}{'' if dims == '[]' else dims} {name}"
        for kind, name, dims in re.findall(r"(?:(\w+) )?(\w+)(\[[^]]*\])", inputs)
    ]
    outputs = ", ".join(sorted(set(re.findall(r"\by[23]?\b", nodes))))
    header = f"g ({', '.join(declared)}) => ({outputs}) <{', '.join(weights)}>"
    return proto(f"{header} {{ {nodes} }}", int(opset))


def case_inputs(model, sizes, seed=0):
    """Integers are from 1 to 3, and so are valid as indices and as lengths."""
    rng = np.random.default_rng(seed)
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        drawn = rng.integers(1, 4, shape) if dtype.kind in "iu" else rng.standard_normal(shape)
        inputs[value.name] = np.asarray(drawn).astype(dtype)
    return inputs
