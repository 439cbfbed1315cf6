"""How often a model without feature names refuses a named table, in the right and a wrong order.

Run: python benchmarks/columns.py
"""

import numpy as np
import pandas as pd
from harness import public_file
from sklearn.datasets import load_digits

import nearfar
from nearfar._methods.steps import assemble_model
from nearfar._prove.fitness import require_resemblance

N_SPLITS = 20


def refused(steps: list, X: np.ndarray) -> bool:
    try:
        require_resemblance(steps, nearfar.Dataset(X))
    except nearfar.InputError:
        return True
    return False


def shares(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Hold out a third. Give it whole, one class of it, or one sample; as it is, and shuffled."""
    found = []
    for rng in map(np.random.default_rng, range(N_SPLITS)):
        new, train = np.split(rng.permutation(len(X)), [len(X) // 3])
        steps = [step for _, step in assemble_model([], [], X[train], None).steps]
        parts, orders = (new, new[y[new] == y[new[0]]], new[:1]), (..., rng.permutation(X.shape[1]))
        found.append([refused(steps, X[rows][:, order]) for order in orders for rows in parts])
    return np.mean(found, axis=0)


if __name__ == "__main__":
    sets = {"digits": load_digits(return_X_y=True)}
    for name in ("colon", "leukaemia", "prostate", "srbct"):
        data = nearfar.read(public_file(f"{name}.csv.gz"), label="label")
        sets[name] = data.X, data.y
    data = nearfar.read(public_file("pbmc68k_reduced.h5ad"), layer="raw", label="bulk_labels")
    sets["pbmc68k"] = data.X.toarray(), data.y
    columns = pd.MultiIndex.from_product([["in order", "shuffled"], ["all", "a class", "a sample"]])
    table = pd.DataFrame([shares(*pair) for pair in sets.values()], list(sets), columns)
    print(table.map("{:.0%}".format).to_string())
