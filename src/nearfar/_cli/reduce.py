"""``nearfar reduce``: one chosen method, from a file to the reduced data and a model."""

from __future__ import annotations

import json
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import nearfar
from nearfar._cli.inputs import data_options, input_paths, load_data, preprocessing_steps
from nearfar._core.errors import InputError, counted
from nearfar._core.files import require_writable, staged_folder

if TYPE_CHECKING:
    from nearfar._io import Dataset


class Method(NamedTuple):
    estimator: str
    #: The parameter that --dims sets.
    dims: str | None = "n_components"
    #: The flags of which one must be given.
    needs: tuple[str, ...] = ()
    graph: bool = False
    fixed: tuple[tuple[str, Any], ...] = ()


METHODS = {
    "pca": Method("PCA"),
    "random-projection": Method("RandomProjection"),
    "projection-pursuit": Method("ProjectionPursuit"),
    "latent-factor": Method("LatentFactor"),
    "mds": Method("ClassicalMDS"),
    "isomap": Method("Isomap"),
    "lle": Method("LocallyLinearEmbedding"),
    "modified-lle": Method("LocallyLinearEmbedding", fixed=(("method", "modified"),)),
    "autoencoder": Method("Autoencoder"),
    "logistic-pca": Method("LogisticPCA"),
    "screening": Method("Screening", "n_features", ("--label", "--target")),
    "fisher-lda": Method("FisherLDA", None, ("--label",)),
    "screened-lda": Method("ScreenedLDA", None, ("--label",)),
    "screened-regressor": Method("ScreenedRegressor", None, ("--target",)),
    "shared-neighbors": Method("SharedNeighbors", None, graph=True),
    "mutual-proximity": Method("MutualProximity", None, graph=True),
    "local-scaling": Method("LocalScaling", None, graph=True),
}
SHORT_NAMES = {"rp": "random-projection", "pursuit": "projection-pursuit", "lda": "fisher-lda"}
PARAMETERS = {
    "--neighbors": "n_neighbors",
    "--landmarks": "n_landmarks",
    "--metric": "metric",
    "--seed": "random_state",
}
DEFAULT_DIMS = 2
MODEL, GRAPH, GRAPH_SAMPLES = "model.nearfar", "graph.npz", "samples.csv"
#: Scoring takes all pairs, so beyond this many samples a subset is scored.
SCORED_SAMPLES = 5000


def _method_named(_context: click.Context, _option: click.Parameter, given: str) -> str:
    """Accept a method's own name or its estimator's, however they are capitalised or joined."""
    names = {method.estimator: name for name, method in METHODS.items() if not method.fixed}
    for spelling, name in (names | SHORT_NAMES | {name: name for name in METHODS}).items():
        if re.sub("[-_]", "", spelling.lower()) == re.sub("[-_]", "", given.lower()):
            return name
    raise click.BadParameter(f"{given!r} is not one of {', '.join(METHODS)}.")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--method", required=True, metavar="M", callback=_method_named, help=", ".join(METHODS) + "."
)
@click.option(
    "--dims",
    type=click.IntRange(min=1),
    metavar="D",
    help=f"Dimensions to keep (default {DEFAULT_DIMS}); for screening, features.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="reduced",
    show_default=True,
    metavar="DIR",
    help="The folder for the results.",
)
@click.option(
    "--neighbors", metavar="K", help="Neighbours in the graph; Isomap and LLE can choose."
)
@click.option(
    "--landmarks", metavar="N", help="For Isomap and MDS: a count, auto, or none (exact)."
)
@click.option(
    "--metric", metavar="M", help="euclidean, cosine, correlation, manhattan, precomputed."
)
@click.option("--seed", metavar="N", help="The seed of a method's random steps.")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="Any other option of the method, by its name in Python. Repeatable.",
)
@data_options
def reduce(file: Path, method: str, out: Path, **options: Any) -> None:
    """Reduce FILE with one method, and save a model for new samples.

    Writes reduced.csv (reduced.npy for an array) and model.nearfar. The three neighbour graphs
    are written as graph.npz, a SciPy sparse matrix whose rows and columns samples.csv names.
    To have the method chosen for you, use: nearfar analyze
    """
    from nearfar._io.model import assemble_model, save

    kind, model = METHODS[method], _estimator(method, options)
    dataset = load_data(file, options)
    _match_to_data(model, method, dataset, options)
    table = "reduced.npy" if dataset.from_array else "reduced.csv"
    outputs = [out / name for name in ((GRAPH, GRAPH_SAMPLES) if kind.graph else (table,))]
    require_writable([*outputs, out / MODEL], input_paths(file, options))
    steps = preprocessing_steps(options)
    X, names = _prepare(steps, dataset)
    Y = _fit_transform(model, X, dataset.y if kind.needs else None)
    summary = _summary(method, model, X, Y)
    with staged_folder(out) as folder:
        kept = model.get_support(indices=True) if kind.dims == "n_features" else None
        _write(folder, kind, Y, dataset, None if kept is None else [names[at] for at in kept])
        save(assemble_model(steps, [model], dataset.X, dataset.feature_names), folder / MODEL)
    click.echo("\n".join([*summary, f"Wrote {', '.join(map(str, outputs))} and {out / MODEL}."]))


def _estimator(method: str, options: dict[str, Any]) -> Any:
    """Return the unfitted estimator, refusing any option that it would ignore."""
    kind = METHODS[method]
    model = getattr(nearfar, kind.estimator)(**dict(kind.fixed))
    if kind.dims == "n_components":
        model.set_params(n_components=DEFAULT_DIMS)
    asked = [(flag, name, options[flag[2:]]) for flag, name in PARAMETERS.items()]
    asked.append(("--dims", kind.dims or "", options["dims"]))
    for setting in options["settings"]:
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as reg=0.01; got {setting!r}.")
        asked.append((f"--set {name}", name, text))
    for flag, name, text in asked:
        if text is not None and name in model.get_params():
            model.set_params(**{name: _value(str(text))})
        elif text is not None and flag != "--seed":
            raise InputError(
                f"{flag} does not apply to {method}. Leave it out. The options of {method}, for "
                f"--set, are {', '.join(model.get_params())}."
            )
    return model


def _value(text: str) -> Any:
    """Read a number, true, false, none or a list; anything else is a word."""
    try:
        return None if text.lower() == "none" else json.loads(text.lower())
    except json.JSONDecodeError:
        return text


def _match_to_data(model: Any, method: str, dataset: Dataset, options: dict[str, Any]) -> None:
    needs = METHODS[method].needs
    if needs and (
        dataset.y is None or ("--target" if options["target"] else "--label") not in needs
    ):
        raise InputError(
            f"{method} learns from what is known of each sample. Name that column with "
            f"{' or '.join(needs)}, or choose a method that needs none, such as pca."
        )
    if dataset.pairwise and model.get_params().get("metric", "") == "euclidean":
        takes_tables = METHODS[method].estimator != "LocallyLinearEmbedding"
        if takes_tables and not options["metric"]:
            model.set_params(metric="precomputed")
    if dataset.pairwise and not _on_table(model):
        note = f"  {method} takes this table's columns for features. To map its pairs, use mds."
        click.echo(note, err=True)


def _on_table(model: Any) -> bool:
    return getattr(model, "metric", None) in ("precomputed", "scalar_products")


def _prepare(steps: list[Any], dataset: Dataset) -> tuple[Any, Any]:
    """Fit the preprocessing, and return its output with the names of the features left."""
    from nearfar._compute.validation import as_matrix, require_finite

    X, names = dataset.X, dataset.feature_names
    for step in steps:
        X, names = step.fit_transform(X), step.get_feature_names_out(names)
    require_finite(as_matrix(X, finite=False, stored=True), dataset.sample_names, names)
    return X, names


def _fit_transform(model: Any, X: Any, y: Any) -> Any:
    """Fit, on the labelled samples if there are labels, and place all the samples."""
    import pandas as pd

    from nearfar._compute.stored import Stored, gathered, transformed

    with warnings.catch_warnings(record=True) as raised:
        if y is None and not (isinstance(X, Stored) and model._streams):
            Y = model.fit_transform(X)
        else:
            known = slice(None) if y is None or not pd.isna(y).any() else ~pd.isna(y)
            model.fit(X[known], None if y is None else y[known])
            Y = gathered(transformed(model.transform, X))
    notes = [*getattr(model, "notes_", ()), *(str(warning.message) for warning in raised)]
    for note in dict.fromkeys(notes):
        click.echo(f"  {note}", err=True)
    return Y


def _write(folder: Path, kind: Method, Y: Any, dataset: Dataset, names: Any) -> None:
    import pandas as pd
    from scipy import sparse

    from nearfar._io.writing import write_coordinates, write_table

    if kind.graph:
        sparse.save_npz(folder / GRAPH, Y)
        write_table(folder / GRAPH_SAMPLES, pd.DataFrame({"sample": dataset.sample_names}))
    else:
        write_coordinates(folder, Y, dataset, names)


def _summary(method: str, model: Any, X: Any, Y: Any) -> list[str]:
    kind, samples = METHODS[method], counted(Y.shape[0], "sample")
    if kind.graph:
        return [f"{method}: {samples}, each linked to {counted(model.n_neighbors, 'neighbour')}."]
    lines = [f"{method}: {samples} in {counted(Y.shape[1], 'dimension')}."]
    if kind.needs:
        return [
            *lines,
            "It was fitted to these samples' labels, so it flatters them, even on pure noise. "
            "For the error on new samples, use: nearfar evaluate",
        ]
    if hasattr(model, "residual_variance_"):
        values = ", ".join(f"{value:.3f}" for value in model.residual_variance_[:10])
        lines.append(f"Residual variance in 1 to 10 dimensions: {values}.")
    return lines + _quality(X, Y, getattr(model, "metric", "euclidean"))


def _quality(X: Any, Y: Any, metric: str) -> list[str]:
    from nearfar._compute.stored import Stored, gathered, in_memory
    from nearfar._core.seeds import generator, sample_indices

    rows = sample_indices(Y.shape[0], SCORED_SAMPLES, generator(0))
    k = min(10, len(rows) // 4)
    X = gathered(X[rows[:, None], rows] if metric == "precomputed" else X[rows])
    placed = in_memory(Y[rows])
    if k < 1 or metric == "scalar_products" or isinstance(X, Stored) or (placed == placed[0]).all():
        return []
    quality = nearfar.embedding_quality(X, placed, n_neighbors=k, metric=metric)
    among = f" among {len(rows):,} drawn at random" if len(rows) < Y.shape[0] else ""
    return [
        f"A sample keeps {quality.recall:.0%} of its {counted(k, 'nearest neighbour')}{among}; "
        f"trustworthiness {quality.trustworthiness:.3f}, continuity {quality.continuity:.3f}, "
        f"stress {quality.stress:.3f}."
    ]
