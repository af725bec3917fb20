"""Regions of interest: finding them, and the rewrites that they allow."""

from .fold_masks import FOLD_MASKS
from .narrow import NARROW_TO_ROI
from .propagate import PROPAGATE_ROI
from .report import RegionReport, report_region
from .unknown_masks import UnknownMask, unknown_mask

__all__ = [
    "FOLD_MASKS",
    "NARROW_TO_ROI",
    "PROPAGATE_ROI",
    "RegionReport",
    "UnknownMask",
    "report_region",
    "unknown_mask",
]
