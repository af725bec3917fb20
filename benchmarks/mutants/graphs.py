"""Small models to plant faults in. An input whose name starts with `w` becomes a random weight."""

import numpy as np
import onnx
from onnx import numpy_helper

TEXTS = """
attention (float[B,T,8] x, int64[B,T] mask, float[8,8] wq, float[8,8] wk, float[8,8] wv)
    => (float[B,T,8] y)
<float scale = {0.35}, float one = {1}, float low = {-10000}, int64[1] axis = {1}> {
    q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
    kt = Transpose<perm = [0, 2, 1]>(k)  raw = MatMul(q, kt)  scores = Mul(raw, scale)
    keep = Cast<to = 1>(mask)  gone = Sub(one, keep)  bias = Mul(gone, low)
    rows = Unsqueeze(bias, axis)  masked = Add(scores, rows)
    p = Softmax<axis = -1>(masked)  mixed = MatMul(p, v)  y = Add(mixed, x)
}

norm (float[N,6,6] x, float[6] wg, float[6] wb, float[6,6] w) => (float[N,6,6] y)
<int64[1] last = {-1}, float two = {2}, float eps = {0.00001}> {
    h = MatMul(x, w)  mean = ReduceMean(h, last)  centred = Sub(h, mean)
    square = Pow(centred, two)  variance = ReduceMean(square, last)  safe = Add(variance, eps)
    deviation = Sqrt(safe)  unit = Div(centred, deviation)  scaled = Mul(unit, wg)
    y = Add(scaled, wb)
}

block (float[N,8] x, float[8] wg, float[8] wb, float[8,8] w1, float[8] wc, float[8,8] w2)
    => (float[N,8] y) {
    n = LayerNormalization<epsilon = 0.00001, axis = -1>(x, wg, wb)
    h = Gemm<alpha = 0.5, beta = 2.0, transB = 1>(n, w1, wc)  g = Gelu(h)
    o = MatMul(g, w2)  r = Add(o, x)  a = LeakyRelu<alpha = 0.2>(r)  y = LogSoftmax<axis = 1>(a)
}

convolutions (float[N,3,8,8] x, float[4,3,3,3] w1, float[4] wb, float[4] wg, float[4] wm,
    float[4,4,1,1] w2) => (float[N,4,1,1] y, float[N,4,4,4] map)
<float[4] variance = {0.5, 0.01, 2, 1}, float low = {0}, float high = {6}> {
    c = Conv<pads = [0, 0, 2, 2]>(x, w1, wb)
    n = BatchNormalization<epsilon = 0.001>(c, wg, wb, wm, variance)  r = Clip(n, low, high)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    d = Conv(p, w2)  s = HardSigmoid<alpha = 0.1>(d)
    map = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(s)
    e = Relu(d)  y = GlobalAveragePool(e)
}

windows (float[N,T,6] x, float[6] w) => (float[] y, float[] z)
<int64[1] one = {1}, int64[1] two = {2}, int64[1] five = {5}, int64[1] cap = {48},
 int64[1] zero = {0}, int64 time = {1}> {
    a = Mul(x, w)  head = Slice(a, zero, cap, one)  part = Slice(head, two, five, two)
    t = Tanh(part)  run = CumSum<reverse = 1>(t, time)  y = ReduceSum(run, one)
    s = Sin(x)  both = Concat<axis = 1>(s, a)  z = ReduceMax(both, two)
}

integers (int64[N,4] a, int64[N,4] b) => (int64[N,4] y, int64[N,4] z, bool[N,4] small)
<int64 three = {3}, int64 seven = {7}, int64 limit = {100}> {
    q = Div(a, three)  r = Mod(b, seven)  s = Sub(q, r)  m = Abs(s)  y = Max(m, b)
    p = Mul(a, seven)  z = Add(p, b)  small = Less(a, limit)
}

quantize (float[N,8] x, float[8] w) => (float[N,8] y, float[N,8] z)
<float step = {0.25}, float low = {-128}, float high = {127}, float edge = {1.5}> {
    s = Div(x, step)  r = Round(s)  c = Clip(r, low, high)  y = Mul(c, step)
    over = Greater(x, edge)  f = Floor(x)  t = Mul(x, w)  z = Where(over, f, t)
}

embedding (int64[B,T] ids, float[50,6] wtable, float[6,6] w) => (float[B,6] y, int64[B,1] best)
<int64[1] time = {1}, int64[1] last = {-1}, float eps = {0.00000001}> {
    e = Gather(wtable, ids)  h = MatMul(e, w)  a = Relu(h)
    pooled = ReduceMean<keepdims = 0>(a, time)
    length = ReduceL2(pooled, last)  safe = Add(length, eps)  y = Div(pooled, safe)
    best = ArgMax<axis = 1, select_last_index = 1>(pooled)
}

halves (float16[N,16] x, float16[N,16] skip, float16[16] w) => (float16[N,16] y, float16[N,1] m)
<int64[1] last = {-1}> {
    a = Mul(x, w)  b = Add(a, skip)  c = Relu(b)  y = Softmax<axis = -1>(c)  m = ReduceMean(b, last)
}

control (float[N,4] x, float[4] w, float[4] wb) => (float[N,4] y)
<int64 trips = {5}, bool go = {1}, float loud = {30}, float half = {0.5}> {
    size = Abs(x)  peak = ReduceMax<keepdims = 0>(size)  rare = Greater(peak, loud)
    soft = Mul(x, half)  plain = Tanh(x)
    picked = If(rare) <then_branch = yes () => (float[N,4] a) { a = Sub(soft, wb) },
                       else_branch = no () => (float[N,4] b) { b = Mul(plain, w) }>
    y = Loop(trips, go, picked)
    <body = step (int64 i, bool c, float[N,4] s) => (bool d, float[N,4] t) {
        d = Identity(c)  faded = Mul(s, half)  t = Add(faded, x)
    }>
}

cube (float[N,3,3,3] x, float[3] w) => (float[N,27] y, float[N,3,3,3] z)
<int64[2] flat = {0, 27}, float one = {1}> {
    t = Transpose<perm = [0, 2, 3, 1]>(x)  e = Elu<alpha = 0.7>(t)  b = Add(e, w)
    y = Reshape(b, flat)
    s = Softplus(x)  p = Add(s, one)  l = Log(p)  n = Neg(l)  g = Sigmoid(x)  z = Min(n, g)
}
""".strip().split("\n\n")


def small_model(text: str, seed: int) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]>\n{text}')
    rng = np.random.default_rng(seed)
    for value in [each for each in model.graph.input if each.name.startswith("w")]:
        tensor = value.type.tensor_type
        weight = rng.normal(0, 0.6, [dim.dim_value for dim in tensor.shape.dim])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        model.graph.initializer.append(numpy_helper.from_array(weight.astype(dtype), value.name))
        model.graph.input.remove(value)
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model
