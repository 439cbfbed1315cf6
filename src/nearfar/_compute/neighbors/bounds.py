"""Cheap lower bounds on distances, which spare the search nearly all exact ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from nearfar._compute.blocks import row_blocks
from nearfar._compute.device import Device
from nearfar._compute.metrics import Points
from nearfar._compute.threads import thread_map
from nearfar._core.types import Array, is_sparse

#: Rows on a side of a tile. Large tiles suit a matrix product; small ones suit the cache where
#: each pair is summed alone, and let more tiles be skipped in few dimensions.
LARGE_TILE, SMALL_TILE = 1024, 256
#: Leading coordinates by which rows are grouped into boxes.
BOX_DIMENSIONS = 12
#: Beyond this width the error bound of a float32 product is too loose to rule out many pairs.
WIDEST_FLOAT32 = 8192
#: Pairs, per squared feature count, from which finding the principal axes costs under a quarter
#: of the full product.
PAIRS_TO_REPAY_AXES = 150
PILOT_ROWS, PILOT_QUERIES = 2048, 128
#: What one term of an exact distance costs, in terms of the float32 product (measured: 15 to 25).
EXACT_COST = 20


@dataclass(frozen=True)
class Bounds:
    """``against(rows)(columns)`` is a tile that never exceeds ``unit`` times the keys.

    Distances between ``query_boxes`` and ``boxes`` coordinates, squared, are lower bounds too.
    """

    against: Callable[[Array], Callable[[Array], Array]]
    tile_size: int
    unit: float = 1.0
    query_boxes: Array | None = None
    boxes: Array | None = None


def choose_bounds(queries: Points, points: Points, n_neighbors: int, device: Device) -> Bounds:
    if points.metric.power != 2:
        return Bounds(lambda rows: partial(queries.all_keys, points, rows), SMALL_TILE)
    if is_sparse(points.X):
        return Bounds(lambda rows: partial(_sparse_tile, queries, points, rows), LARGE_TILE)
    # One product gives |x|² + |y|² - 2x·y, less its own worst rounding error.
    width = points.X.shape[1]
    pilot = _evenly(points, min(PILOT_ROWS, max(16, 2**22 // width)))
    centre = np.median(pilot[:: max(1, len(pilot) // 64)], axis=0)
    pairs = len(queries) * len(points) / (2 if queries is points else 1)
    axes = None
    if width > BOX_DIMENSIONS and pairs >= PAIRS_TO_REPAY_AXES * max(width, 300) ** 2:
        centre = pilot.mean(axis=0)
        rank = n_neighbors * len(pilot) / len(points)
        axes = _useful_axes(pilot - centre, _evenly(queries, PILOT_QUERIES) - centre, rank)
    sizes = np.abs(pilot - centre).max(axis=1)  # An outlier does not change their median.
    scale = 1 / float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    sketch = _sketch(points, centre, scale, axes)
    query_sketch = sketch if queries is points else _sketch(queries, centre, scale, axes)
    held = device.hold(sketch)

    def against(rows: Array) -> Callable[[Array], Array]:
        left = query_sketch[rows]
        left[:, :-2] *= -2
        left[:, -2:] = left[:, :-3:-1]
        left = device.hold(left)
        return lambda columns: device.fetch(left @ held[columns].T)

    few_dimensions = width <= BOX_DIMENSIONS
    if len(queries) < 4 * LARGE_TILE or (axes is None and not few_dimensions):
        return Bounds(against, LARGE_TILE, scale**2)
    leading = slice(min(BOX_DIMENSIONS, sketch.shape[1] - 2))
    tile_size = SMALL_TILE if width <= 4 else LARGE_TILE
    return Bounds(against, tile_size, scale**2, query_sketch[:, leading], sketch[:, leading])


def _sparse_tile(queries: Points, points: Points, rows: Array, columns: Array) -> Array:
    keys, sizes = queries.product_keys(points, rows, columns)
    sizes *= (points.X.shape[1] + 8) * np.finfo(np.float64).eps
    return np.subtract(keys, sizes, out=keys)


def _sketch(points: Points, centre: Array, scale: float, axes: Array | None) -> Array:
    """Return rows of: coordinates, their squared length less the rounding error, and 1."""
    width = points.X.shape[1] if axes is None else axes.shape[1] + 1
    precision = np.finfo(np.float32 if width <= WIDEST_FLOAT32 else np.float64)
    # Clipping moves no two points apart, and keeps a far outlier's square from overflowing.
    limit = 1e15
    sketch = np.ones((len(points), width + 2), dtype=precision.dtype)

    def fill(rows: slice) -> None:
        block = points.rows(rows) - centre
        block = block if axes is None else _along(axes, block)
        block *= scale
        np.clip(block, -limit, limit, out=block)
        sketch[rows, :width] = block
        slack = (width + 8) * float(precision.eps)
        underflow = width * float(precision.tiny)
        sketch[rows, width] = np.einsum("ij,ij->i", block, block) * (1 - slack) - underflow

    thread_map(fill, row_blocks(points.X, 2**18))
    return sketch


def _along(axes: Array, centred: Array) -> Array:
    """Return coordinates on orthonormal axes, and the length of what they leave out.

    No two rows are farther apart in these than they are in full.
    """
    kept = centred @ axes
    left_out = np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", kept, kept)
    return np.column_stack([kept, np.sqrt(np.maximum(left_out, 0))])


def _useful_axes(pilot: Array, queries: Array, rank: float) -> Array | None:
    """Return the leading principal axes that make a trial search cheapest, if any do.

    A query's k-th neighbour among all rows has about ``rank`` among the pilot rows.
    """
    width = pilot.shape[1]
    axes = linalg.eigh(pilot.T @ pilot, driver="evd")[1][:, ::-1]
    nth = min(int(np.ceil(rank)), len(pilot) - 1)  # Position 0 may be the query itself.
    reach = np.partition(_squared_distances(queries, pilot), nth, axis=1)[:, nth, None]

    def cost(size: int) -> float:
        bounds = _squared_distances(_along(axes[:, :size], queries), _along(axes[:, :size], pilot))
        passing = (bounds <= reach).mean() * rank / (nth + 1)
        return size + 2 * passing * EXACT_COST * width

    sizes = [size for size in (14, 30, 62, 94, 126, 190, 254, 382) if size <= width / 2]
    costs = thread_map(cost, sizes)
    if not sizes or min(costs) > 0.7 * width:
        return None
    return np.ascontiguousarray(axes[:, : sizes[int(np.argmin(costs))]])


def _squared_distances(A: Array, B: Array) -> Array:
    return np.add.outer((A * A).sum(axis=1), (B * B).sum(axis=1)) - 2 * A @ B.T


def _evenly(points: Points, most: int) -> Array:
    return points.rows(np.linspace(0, len(points) - 1, min(most, len(points))).astype(np.intp))
