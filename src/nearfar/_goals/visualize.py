"""The goal ``visualize``: the map that keeps most neighbours, and can place new samples."""

from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.manifold import TSNE

from nearfar._compute.neighbors.exact import kneighbors
from nearfar._compute.validation import dense
from nearfar._core.errors import InputError
from nearfar._core.records import BULKY, Record
from nearfar._core.seeds import sample_indices
from nearfar._core.types import Array, Matrix
from nearfar._goals import shortlist
from nearfar._goals.contest import Contest, mean_and_error, normal_interval, sentence
from nearfar._goals.folds import split_off
from nearfar._goals.problem import Problem
from nearfar._goals.recipes import NOTHING, Recipe, pca
from nearfar._goals.results import Candidate, Choice, View
from nearfar._methods.linear.neighbor_vote import WidestColumns
from nearfar._methods.linear.pca import PCA
from nearfar._methods.manifold.isomap import Isomap
from nearfar._methods.manifold.locally_linear import LocallyLinearEmbedding
from nearfar._prove.quality import embedding_quality

FEWEST_SAMPLES = 10
#: Samples on which the maps are compared and drawn, and on which the winner is then fitted.
MOST_COMPARED, MOST_FITTED = 2500, 10_000
TOLERANCE = 0.01
#: A sample is misplaced when its neighbours on the map are, in the data, about a tenth of all
#: samples away from it (by chance they are half), or when its true neighbours are on the map.
MISPLACED_BELOW = 0.8
#: The intrinsic dimension is far above the map's from this many times it.
FAR_ABOVE = 2


@dataclass(frozen=True, repr=False, eq=False)
class Map(Record):
    """The chosen map, over the samples that are drawn."""

    n_neighbors: int
    trustworthiness: float
    continuity: float
    misplaced_share: float
    misplaced_rows: Array = field(metadata=BULKY, repr=False)
    #: t-SNE's recall of the same test samples, which it has seen, since it can place no others.
    tsne_recall: float | None


def visualize(problem: Problem) -> Choice:
    rng, distinct = problem.rng(), problem.distinct.first
    if len(distinct) < FEWEST_SAMPLES:
        raise InputError(
            f"Comparing maps needs at least {FEWEST_SAMPLES} distinct samples, and there are "
            f"{len(distinct)}. To draw fewer, use PCA (nearfar reduce --method pca)."
        )
    rows = distinct[sample_indices(len(distinct), MOST_COMPARED, rng)]
    size = max(2, len(rows) // 6)
    choosing, test, train = split_off(np.arange(len(rows)), [size, size], rng)
    held = np.concatenate([choosing, test])
    stage = problem.stage(rows[train], rows[held])
    k = min(problem.settings.n_neighbors, max(1, len(train) // 5))
    truth = kneighbors(stage.train, k, queries=stage.held, **problem.settings.metric.options)[1]

    def recalls(train: Matrix, held: Matrix) -> Array:
        found = kneighbors(train, k, queries=held)[1]
        return (found[:, :, None] == truth[:, None, :]).any(axis=2).mean(axis=1)

    def trial(recipe: Recipe) -> Array:
        reduced = stage.through(recipe.steps)
        if reduced.train.shape[1] > problem.settings.n_components:
            raise InputError(f"It gives {reduced.train.shape[1]} dimensions, too many for the map.")
        found = recalls(reduced.train, reduced.held)
        contest.record(recipe, *mean_and_error(found[:size]), reduced.train.shape[1])
        return found[size:]

    contest = Contest(_recipes(problem, len(train)), problem.settings)
    tested = {recipe.name: contest.attempt(recipe, trial) for recipe in contest.each()}
    scores = {name: found for name, found in tested.items() if found is not None}
    winner = contest.best(TOLERANCE)
    fitted = distinct[sample_indices(len(distinct), MOST_FITTED, rng)]
    model = problem.model(winner, problem.fit(winner, fitted)[0], fitted)
    embedding = dense(model.transform(problem.X))

    prepared = problem.stage(rows, rows[:1]).train
    view, details = _judged(problem, winner, prepared, embedding[rows], rows, k)
    views, candidates, warnings = [view], contest.table(winner), _warnings(problem)
    tsne, entry = _tsne(problem, prepared)
    if tsne is not None:
        found = recalls(tsne[train], tsne[held])
        details = replace(details, tsne_recall=float(found[size:].mean()))
        entry = replace(entry, score=float(found[:size].mean()), n_dimensions=tsne.shape[1])
        views.append(View("t-SNE, for comparison", rows, tsne, TSNE_CAPTION))
    score = float(scores[winner.name].mean())
    return Choice(
        chosen=winner.name,
        score=score,
        measure="recall",
        interval=normal_interval(scores[winner.name]),
        baseline=k / len(train),
        unreduced_score=float(scores[NOTHING].mean()) if NOTHING in scores else None,
        recommendation=sentence(f"to draw the samples, {winner.instruction()}"),
        worth=_worth(score, k / len(train), details),
        warnings=warnings,
        methods=(
            f"Maps in {problem.settings.n_components} dimensions were fitted on {len(train):,} "
            f"samples, and compared by the share of their {k} nearest training samples that "
            f"{size:,} other samples kept when placed on them. {size:,} further samples scored the "
            f"winner ({winner.name}), which was then refitted on {len(fitted):,} samples."
        ),
        candidates=(*candidates, entry),
        details=details,
        model=model,
        embedding=embedding,
        _views=tuple(views),
    )


def _recipes(problem: Problem, n_train: int) -> list[Recipe]:
    d, seed = min(problem.settings.n_components, problem.n_features), problem.seed
    as_it_is = problem.n_features == d
    advice = "plot the columns as they are" if as_it_is else f"plot the {d} columns that vary most"
    reductions = [
        pca(d),
        shortlist.nonlinear(problem, "Isomap", Isomap(n_components=d, random_state=seed), n_train),
        shortlist.nonlinear(problem, "LLE", LocallyLinearEmbedding(n_components=d), n_train),
        shortlist.autoencoder(problem, d, n_train),
    ]
    return [
        Recipe(NOTHING, (WidestColumns(d),), advice),
        *(recipe.unless(as_it_is, "The data can be drawn as it is.") for recipe in reductions),
        *problem.own_recipes(),
    ]


def _judged(
    problem: Problem, winner: Recipe, X: Matrix, Y: Array, rows: Array, k: int
) -> tuple[View, Map]:
    quality = embedding_quality(X, Y, n_neighbors=k, random_state=problem.seed)
    misplaced = (
        np.minimum(quality.point_trustworthiness, quality.point_continuity) < MISPLACED_BELOW
    )
    share = float(misplaced.mean())
    caption = (
        f"Each point is a sample. Rings mark the {share:.0%} that the map misplaces: they lie "
        "among samples that are far from them in the data, or far from their true neighbours."
        if misplaced.any()
        else "Each point is a sample. The map misplaces none of them badly."
    )
    details = Map(k, quality.trustworthiness, quality.continuity, share, rows[misplaced], None)
    return View(f"The map: {winner.name}", rows, Y, caption, misplaced), details


TSNE_CAPTION = (
    "t-SNE is good at keeping near neighbours together, but the sizes of its groups and the gaps "
    "between them mean little, and it cannot place new samples."
)


def _tsne(problem: Problem, X: Matrix) -> tuple[Array | None, Candidate]:
    n, m = X.shape
    d = problem.settings.n_components
    if problem.settings.seconds_left() <= 0 or m <= d:
        reason = "The data can be drawn as it is." if m <= d else "The time budget ran out."
        return None, Candidate("t-SNE", "skipped", reason=reason)
    scores = PCA(min(shortlist.MOST_FOR_NONLINEAR, m, n - 1)).fit_transform(X)
    # scikit-learn's own rate is n/48 but at least 50, which overshoots on few samples.
    pace = {"perplexity": min(30, (n - 1) / 3), "learning_rate": max(n / 48, 10)}
    tsne = TSNE(d, random_state=problem.seed, **pace)
    reason = "A view only: it cannot place new samples, so it has seen those that score it."
    points = tsne.fit_transform(scores / scores[:, 0].std()).astype(np.float64)
    return points, Candidate("t-SNE", "compared", reason=reason)


def _worth(score: float, chance: float, details: Map) -> str:
    text = (
        f"A new sample placed on this map keeps {score:.0%} of its {details.n_neighbors} nearest "
        f"neighbours, against {chance:.1%} by chance"
    )
    if details.tsne_recall is not None and details.tsne_recall > score + TOLERANCE:
        text += (
            f"; t-SNE gives the better picture ({details.tsne_recall:.0%}) but cannot place new "
            "samples"
        )
    return f"{text}."


def _warnings(problem: Problem) -> tuple[str, ...]:
    found, d = problem.diagnosis.intrinsic_dimension, problem.settings.n_components
    warnings = []
    if found.dimension >= FAR_ABOVE * d:
        warnings.append(
            f"The samples vary in {'at least' if found.lower_bound else 'about'} "
            f"{found.dimension:.0f} independent ways, far more than the map's {d}. Any map must "
            "put some unrelated samples side by side."
        )
    if problem.diagnosis.verdict == "noise-like":
        warnings.append("The data looks like noise, so read nothing into patterns on the map.")
    return tuple(warnings)
