"""One pass over all pairs, which ranks chosen neighbours and sums the distances."""

import numpy as np

from nearfar._core.progress import track
from nearfar._core.threads import thread_imap
from nearfar._core.types import Array
from nearfar._kernels.ranks import count_nearer, product_sums
from nearfar._numerics.blocks import spans
from nearfar._quality.space import TIE, Space


def cross_ranks(data: Space, embedding: Space, n_neighbors: int) -> tuple[Array, Array, Array]:
    """Return each side's ranks, (N, k), for the other side's neighbours, and Σd², Σde, Σe².

    A rank is one more than the number of samples that are strictly nearer, so it is counted,
    tile by tile, with no sort. Each tile above the diagonal serves its rows and its columns.
    """
    spaces = data, embedding
    chosen = embedding.neighbors(n_neighbors), data.neighbors(n_neighbors)
    limits = [s.distances_to(c).T * (1 - TIE) for s, c in zip(spaces, chosen, strict=True)]

    def measure(pair: tuple[slice, slice]) -> tuple[Array, Array, Array]:
        rows, columns = pair
        tiles = [space.tile(rows, columns) for space in spaces]
        counts = [
            count_nearer(tile, limit[:, rows].copy(), limit[:, columns].copy())
            for tile, limit in zip(tiles, limits, strict=True)
        ]
        in_rows, in_columns = map(np.array, zip(*counts, strict=True))
        return in_rows, in_columns, product_sums(tiles[0].ravel(), tiles[1].ravel())

    blocks = spans(len(data), min(data.tile_side, embedding.tile_side))
    pairs = [(rows, columns) for i, rows in enumerate(blocks) for columns in blocks[i:]]
    nearer, sums = np.zeros((2, n_neighbors, len(data)), dtype=np.int64), np.zeros(3)
    results = track(thread_imap(measure, pairs), "Comparing distances", len(pairs))
    for (rows, columns), (in_rows, in_columns, products) in zip(pairs, results, strict=True):
        nearer[:, :, rows] += in_rows
        if rows != columns:
            nearer[:, :, columns] += in_columns
        sums += products if rows != columns else products / 2
    # A sample counts itself as nearer, which supplies the one, except beside a copy of itself.
    ranks = np.maximum(nearer, 1)
    return ranks[0].T, ranks[1].T, sums
