"""Sums over all pairs of samples, from sorted values, in O(N log N)."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array


@kernel
def distance_products(sorted_x: Array, orders: Array, y: Array, ranks: Array) -> Array:
    """Return ``Σ|xᵢ - xⱼ||yᵢ - yⱼ|`` over ordered pairs, for each row of ``sorted_x``.

    ``orders`` gives the sample at each place, and ``ranks`` each y's rank among the distinct
    values. A Fenwick tree holds the sums of 1, x, y and xy over earlier samples of smaller y.
    """
    out = np.zeros(len(sorted_x))
    tree = np.empty((ranks.max() + 2, 4))
    for row in range(len(sorted_x)):
        tree[:] = 0
        for place, sample in enumerate(orders[row]):
            a, b = sorted_x[row, place], y[sample]
            node, below = ranks[sample], 0.0
            while node > 0:
                below += _products(tree, node, a, b)
                node -= node & -node
            # Node 0, which the tree leaves unused, sums all earlier samples.
            out[row] += 2 * (2 * below - _products(tree, 0, a, b))
            _add(tree, 0, a, b)
            node = ranks[sample] + 1
            while node < len(tree):
                _add(tree, node, a, b)
                node += node & -node
    return out


@kernel
def _products(tree: Array, node: int, a: float, b: float) -> float:
    """Return ``Σ(a - x)(b - y)`` over the samples in a node."""
    return tree[node, 0] * a * b - tree[node, 1] * b - tree[node, 2] * a + tree[node, 3]


@kernel
def _add(tree: Array, node: int, a: float, b: float) -> None:
    tree[node, 0] += 1
    tree[node, 1] += a
    tree[node, 2] += b
    tree[node, 3] += a * b
