"""Pictures of reduced data that do not flatter the reduction."""

import numpy as np

from nearfar._compute.stored import gathered
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._prove.refits import Refit, flattened, turned
from nearfar._report.panels import Scatter

MOST_POINTS = 10_000


def plain_view(embedding: Matrix, rng: np.random.Generator) -> Scatter:
    rows = sample_indices(embedding.shape[0], MOST_POINTS, rng)
    sample = gathered(embedding[rows])
    points = flattened(sample, sample)[1]
    caption = f"Each point is a sample. {_flattening(embedding.shape[1])}"
    return Scatter("The reduced data", caption.strip(), rows, points)


def held_out_view(fits: list[Refit], rows: Array, *, turn: bool) -> Scatter:
    """Place each of ``rows`` by a fit that never saw it. The fits are turned to match the first.

    That one saw most labels, so where its axes may be chance, ``turn`` should be off.
    """
    reference, points = None, []
    for fit in fits:
        known, new = flattened(fit.known, fit.new)
        centre, scale = known.mean(axis=0), (known - known.mean(axis=0)).std() or 1.0
        known, new = (known - centre) / scale, (new - centre) / scale
        if reference is None:
            reference = np.zeros((len(rows), known.shape[1]))
            reference[fit.train] = known
        unturned = new @ np.eye(new.shape[1], reference.shape[1])
        points.append(turned(known, new, reference[fit.train]) if turn else unturned)
    caption = (
        "Each point is a sample, placed by a reduction that was fitted without it, so new samples "
        f"should fall like these. {_flattening(fits[0].width)}"
    )
    title = "The reduced data, held out"
    held = np.concatenate([fit.held for fit in fits])
    return Scatter(title, caption.strip(), rows[held], np.vstack(points))


def _flattening(width: int) -> str:
    return f"Of {width:,} dimensions, the two principal ones are shown." if width > 2 else ""
