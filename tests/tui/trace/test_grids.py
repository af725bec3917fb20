import pytest

from patchstep.graph import Region
from patchstep.graph.symbolic import at_most, below, coordinate, symbol
from patchstep.tui.trace.grids import NoGrid, grid_of

N = symbol("N")
CAUSAL = Region(at_most(coordinate(2), coordinate(1)))


def test_the_grid_shows_the_axes_that_the_region_names():
    grid = grid_of(CAUSAL, (5, N, N, 7), sizes=(("N", 3),))
    assert (grid.axes, grid.cells) == ((1, 2), ((1, 0, 0), (1, 1, 0), (1, 1, 1)))
    assert grid.share == pytest.approx(6 / 9)


def test_chosen_axes_turn_the_grid_and_average_over_the_others():
    assert grid_of(CAUSAL, (5, 2, 2), axes=(2, 1)).cells == ((1, 1), (0, 1))
    assert grid_of(CAUSAL, (1, 2, 2), axes=(0, 2)).cells == ((1, 0.5),)


def test_a_symbol_grows_until_the_edge_of_the_region_shows():
    grid = grid_of(Region(below(coordinate(0), 64)), (N,))
    assert (grid.axes, grid.sizes, grid.share) == ((None, 0), (("N", 192),), 1 / 3)
    assert len(grid.cells[0]) == 16


def test_a_huge_wire_is_refused():
    with pytest.raises(NoGrid, match="too large"):
        grid_of(CAUSAL, (1, N, N), sizes=(("N", 10**6),))
