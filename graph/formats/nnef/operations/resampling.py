"""Operations that change the resolution."""

from __future__ import annotations

from ....builder import Builder
from ....dtypes import FLOAT32
from ....errors import FactError, Undetermined
from ....lowering.spans import repeat_elements
from ....node import Wire
from ..op import Extents, Ints, Sliding, operation
from .pools import avg_pool
from .shapes import checked_shape
from .spans import downsample
from .wiring import onnx
from .wiring import sizes as as_wire

_COORDINATES = {"symmetric": "half_pixel", "asymmetric": "asymmetric", "aligned": "align_corners"}


def _for_each_axis(x: Wire, factor: Ints) -> Ints:
    if not 0 < len(factor) <= x.fact.rank or min(factor) < 1:
        raise FactError(f"{x.fact} cannot be resampled by {list(factor)}")
    return (1,) * (x.fact.rank - len(factor)) + factor


@operation("nearest_upsample")
def nearest_upsample(b: Builder, input: Wire, factor: Ints) -> Wire:
    return repeat_elements(b, input, checked_shape(_for_each_axis(input, factor)))


@operation("nearest_downsample")
def nearest_downsample(b: Builder, input: Wire, factor: Ints) -> Wire:
    for axis, step in list(enumerate(_for_each_axis(input, factor)))[-len(factor) :]:
        input = downsample(b, input, axis, step)
    return input


@operation("area_downsample")
def area_downsample(b: Builder, input: Wire, factor: Ints) -> Wire:
    size = _for_each_axis(input, factor)
    return avg_pool(b, input, size, Sliding(padding=((0, 0),) * len(size), stride=size))


@operation("multilinear_upsample")
def multilinear_upsample(
    b: Builder, input: Wire, factor: Ints, method: str = "symmetric", border: str = "replicate"
) -> Wire:
    if method not in _COORDINATES:
        raise FactError(f"there is no method {method!r}")
    if border != "replicate" and method != "aligned":
        raise Undetermined(f"the border mode {border!r} is not supported here")
    scales = b.const(_for_each_axis(input, factor), FLOAT32)
    return resize(b, input, scales, None, _COORDINATES[method], "linear")


@operation("tract_core_resize", "tract_onnx_resize")
def resize(
    b: Builder,
    input: Wire,
    scales: Wire | None = None,
    sizes: Extents | None = None,
    coord_transformer: str = "half_pixel",
    interpolator: str = "nearest",
    nearest_mode: str = "floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    extrapolation_value: float = 0.0,
    roi: Wire | None = None,
) -> Wire:
    if (scales is None) == (sizes is None):
        raise FactError("it takes either scales or sizes")
    target = [scales] if sizes is None else [None, as_wire(b, sizes)]
    return onnx(
        b,
        "Resize",
        input,
        roi,
        *target,
        coordinate_transformation_mode=coord_transformer,
        mode=interpolator,
        nearest_mode=nearest_mode,
        cubic_coeff_a=cubic_coeff_a,
        exclude_outside=int(exclude_outside),
        antialias=int(antialias),
        extrapolation_value=extrapolation_value,
    )


@operation("tract_core_grid_sample", "tract_onnx_grid_sample")
def grid_sample(
    b: Builder,
    input: Wire,
    grid: Wire,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Wire:
    settings = {"mode": mode.removeprefix("bi"), "padding_mode": padding_mode}
    return onnx(b, "GridSample", input, grid, align_corners=int(align_corners), **settings)
