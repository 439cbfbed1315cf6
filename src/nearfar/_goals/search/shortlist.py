"""Which families of codes take part."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from nearfar._core.errors import InputError
from nearfar._goals.code_names import code_names
from nearfar._goals.goal import NOTHING, Goal
from nearfar._goals.search.families import Family, Setting
from nearfar._methods.codes.code import Code
from nearfar._methods.codes.product import N_CENTRES, ProductCode
from nearfar._methods.codes.quantizer import Quantizer
from nearfar._methods.codes.scalar import BITS, ScalarCode
from nearfar._methods.linear.pca import PCA

#: With fewer training rows a codebook would learn little but the rows themselves.
FEWEST_FOR_CODEBOOK = 2 * N_CENTRES
#: Wider data is only coded after a projection. The largest embeddings have 4,096 dimensions.
WIDEST_AS_IT_IS = 8192
STORED_AS = {
    "float32": "as float32",
    "float16": "as float16",
    "8-bit": "in 8 bits each",
    "4-bit": "in 4 bits each",
    "sign": "as sign bits",
}


def shortlist(goal: Goal, n_fitted: int, most: int, nothing: Setting) -> list[Family]:
    """Return the families that were asked for, the likeliest first, on up to ``most`` axes."""
    task, m, asked = goal.task, goal.task.n_features, code_names(goal.options.codes)
    metric: dict[str, Any] = {"metric": "cosine"} if task.metric.angular else task.metric.options
    centre, bytes_as_is = not (task.metric.angular or task.metric.product), nothing.n_bytes
    few = n_fitted < FEWEST_FOR_CODEBOOK, f"It needs {FEWEST_FOR_CODEBOOK} samples to train on."
    wide = m > WIDEST_AS_IT_IS, "The data has too many features to be stored without a projection."
    if not asked and 2 * bytes_as_is < m:
        wide = True, "The data is sparse, and this would store its zeros."

    def scalar(name: str, steps: tuple[Any, ...], advice: str, key: str, most: int) -> Any:
        kind = key.rpartition("+")[2]
        step = max(1, 8 // BITS[kind])  # Fewer dimensions would leave a part of a byte unused.
        sizes = [*range(step, most, step), most] if "+" in key else [most]
        steps = (*steps, ScalarCode(kind, **metric))
        return Family(name, steps, advice, key=key, sizes=sizes, bytes_each=BITS[kind] / 8)

    advice = "store each vector as a Quantizer code of {:,} bytes"
    sizes: Any = range(1, min(most, bytes_as_is) + 1)
    steps = (Quantizer(random_state=task.seed, **metric),)
    families: list[Any] = [
        Family("Quantizer", steps, advice, key="quantizer", sizes=sizes).unless(*few)
    ]
    pca = PCA(most, center=centre)
    for title, reduction, which, key, widest in (
        ("PCA", (pca,), "principal components", "pca", most),
        ("Leading slice", (), "dimensions", "slice", m - 1),
    ):
        for kind, words in STORED_AS.items():
            name = title if kind == "float32" else f"{title} + {kind}"
            advice = f"keep the first {{:,}} {which}, {words}"
            width = min(widest, m - 1) if kind == "float32" else widest
            family = scalar(name, reduction, advice, f"{key}+{kind}", max(width, 1))
            family = family.unless(width < 1, "The data has one feature.")
            families.append(replace(family, nested=True).unless(wide[0] and not reduction, wide[1]))
    for kind, words in STORED_AS.items():
        name, advice = f"All dimensions, {kind}", f"keep all {{:,}} dimensions, {words}"
        # Asked for alone, float32 stands for the fewest dimensions.
        same = kind == "float32" and (bytes_as_is == 4 * m or asked == ("float32",))
        families += [] if same else [scalar(name, (), advice, kind, m).unless(*wide)]
    advice = "use plain product quantization, with {:,} sub-vectors of 8 bits"
    sizes = (np.flatnonzero(m % np.arange(1, m + 1) == 0) + 1).tolist()
    steps = (ProductCode(random_state=task.seed, **metric),)
    families.append(Family("PQ", steps, advice, key="pq", sizes=sizes).unless(*few).unless(*wide))

    random = goal.random_projection(width := max(1, min(m - 1, most)), center=centre)
    advice = "project the data onto {:,} random directions, as float32"
    family = scalar(random.name, random.steps, advice, "random+float32", width)
    families.append(replace(family, nested=True, skipped=random.skipped))
    families = [family for family in families if _is_asked(family.key, asked)]

    others = goal.contest(NOTHING, goal.autoencoder(32, n_fitted)).entries
    for other in (other for other in others if not other.unreduced):
        *first, last = other.steps
        own = [clone(last).set_params(**metric)] if isinstance(last, Code) else []
        steps = (*first, *(own or [last, ScalarCode(**metric)]))
        advice = other.advice.replace("{", "{{").replace("}", "}}")
        families.append(Family(other.name, steps, advice, skipped=other.skipped))
    if asked and all(family.skipped for family in families):
        raise InputError(f"{families[0].name} cannot be tried. {families[0].skipped}")
    return families


def _is_asked(key: str, asked: tuple[str, ...]) -> bool:
    """A format's name stands for it after every reduction; "all+8-bit" for it alone."""
    kind = key.rpartition("+")[2]
    return not asked or kind in asked or (key if "+" in key else f"all+{key}") in asked
