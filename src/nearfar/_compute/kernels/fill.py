"""The size of a sparse factorisation, found before it is made."""

import numpy as np

from nearfar._compute.kernels.jit import kernel
from nearfar._core.types import Array


@kernel
def factor_entries(starts: Array, columns: Array, position: Array, most: int) -> int:
    """Count the entries under the diagonal of a symmetric matrix's Cholesky factor, up to ``most``.

    Row i is eliminated at step ``position[i]``. A row of the factor holds every node on the paths
    from the row's own entries up the elimination tree.
    """
    n = len(position)
    parent, visited = np.full(n, -1), np.full(n, -1)
    count = 0
    for step, row in enumerate(np.argsort(position)):
        for at in range(starts[row], starts[row + 1]):
            node = np.int64(position[columns[at]])
            while node < step and visited[node] != step:
                visited[node] = step
                count += 1
                if parent[node] < 0:
                    parent[node] = step
                node = parent[node]
        if count > most:
            break
    return count
