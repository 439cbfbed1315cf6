"""Pictures of reduced data that do not flatter the reduction."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from nearfar._compute.stored import gathered
from nearfar._compute.validation import dense
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._methods.linear.pca import PCA
from nearfar._prove.stage import Stage
from nearfar._report.panels import Scatter

MOST_POINTS = 10_000


def plain_view(embedding: Matrix, rng: np.random.Generator) -> Scatter:
    rows = sample_indices(embedding.shape[0], MOST_POINTS, rng)
    sample = gathered(embedding[rows])
    points = _flat(Stage(sample, sample))[1]
    caption = f"Each point is a sample. {_flattening(embedding.shape[1])}"
    return Scatter("The reduced data", caption.strip(), rows, points)


def held_out_view(splits: Iterable[tuple[Array, Array, Stage]], n_rows: int) -> Scatter:
    """Place each sample with a reduction that never saw it or its label.

    A supervised reduction separates its own training samples even in pure noise. ``splits`` gives
    training rows, held-out rows and both reduced; each is turned to match the first.
    """
    reference, rows, points = None, [], []
    for train, held, stage in splits:
        width, (known, new) = stage.train.shape[1], _flat(stage)
        centre, scale = known.mean(axis=0), known.std() or 1.0
        known, new = (known - centre) / scale, (new - centre) / scale
        if reference is None:
            reference = np.zeros((n_rows, known.shape[1]))
            reference[train] = known
        turn = linalg.svd(known.T @ reference[train], full_matrices=False)
        rows.append(held)
        points.append(new @ turn[0] @ turn[2])
    caption = (
        "Each point is a sample, placed by a reduction that was fitted without it, so new samples "
        f"should fall like these. {_flattening(width)}"
    )
    title = "The reduced data, held out"
    return Scatter(title, caption.strip(), np.concatenate(rows), np.vstack(points))


def _flat(stage: Stage) -> tuple[Array, Array]:
    if stage.train.shape[1] > 2:
        axes = PCA(2).fit(stage.train[:: 1 + stage.train.shape[0] // MOST_POINTS])
        return axes.transform(stage.train), axes.transform(stage.held)
    return dense(stage.train), dense(stage.held)


def _flattening(width: int) -> str:
    return f"Of {width:,} dimensions, the two principal ones are shown." if width > 2 else ""
