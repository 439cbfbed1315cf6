"""``nearfar reduce``: one chosen method, from a file to the reduced data and a model."""

import json
from pathlib import Path
from typing import Any

import click

import nearfar
from nearfar._cli import inputs
from nearfar._cli.options import PATH, batch_option, given, groups_option, out_folder
from nearfar._cli.showing import show_private
from nearfar._core.errors import InputError, counted
from nearfar._core.files import claim, legible
from nearfar._methods.registry import GRAPH, REDUCTIONS, method_named


@click.command()
@click.argument("file", type=PATH)
@click.option("--method", required=True, metavar="M", help=", ".join(m.name for m in REDUCTIONS))
@click.option("--dims", type=click.IntRange(min=1), help="Default: 2. For screening, the features.")
@out_folder("reduced")
@click.option(
    "--neighbors", "n_neighbors", metavar="K", help="In the graph; Isomap and LLE can choose."
)
@click.option("--landmarks", "n_landmarks", metavar="N", help="Isomap, MDS: a count, auto or none.")
@click.option(
    "--metric", metavar="M", help="euclidean, cosine, correlation, manhattan, precomputed."
)
@click.option("--seed", "random_state", metavar="N", help="The seed of a method's random steps.")
@groups_option
@batch_option
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="Any other option of the method, by its name in Python. Repeatable.",
)
@inputs.data_options
def reduce(file: Path, method: str, out: Path, **options: Any) -> None:
    """Reduce FILE with one method, and save a model for new samples.

    Writes reduced.csv (reduced.npy for an array) and model.nearfar. The three neighbour graphs
    are written as graph.npz, a SciPy sparse matrix whose rows and columns samples.csv names.
    A model that needs its training samples has them in training-data.nearfar.
    To have the method chosen for you, use: nearfar analyze
    """
    from nearfar._goals.reduce import output_names

    kind = method_named(method, REDUCTIONS)
    texts = given(options, "n_neighbors", "n_landmarks", "metric", "random_state")
    for setting in options["settings"]:
        name, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as reg=0.01; got {name!r}.")
        texts[name] = text
    sources = inputs.input_paths(file, options)
    folder = claim(out, output_names(kind), "nearfar reduce", sources, options["overwrite"])
    data, steps = inputs.load_data(file, options), inputs.preprocessing_steps(options)
    settings, dims = {name: _value(text) for name, text in texts.items()}, options["dims"]
    result = nearfar.reduce(data, method=method, dims=dims, preprocessing=steps, settings=settings)
    written = result.save(folder)

    inputs.print_notes(result.notes)
    (n, size), last, quality = result.embedding.shape, result.model[-1], result.quality
    shape = f" in {counted(size, 'dimension')}"
    if kind.gives == GRAPH:
        shape = f", each linked to {counted(last.n_neighbors, 'neighbour')}"
    click.echo(f"{kind.name}: {counted(n, 'sample')}{shape}.")
    if kind.needs:
        blind = "Each labelled sample was placed by a fit that did not see its label."
        flattered = "These samples' labels chose the features, which flatters them even in noise."
        how = flattered if "features" in kind.gives else blind
        click.echo(f"{how} For the error on new samples, use: nearfar evaluate")
    if hasattr(last, "residual_variance_"):
        values = ", ".join(f"{value:.3f}" for value in last.residual_variance_[:10])
        click.echo(f"Residual variance in 1 to 10 dimensions: {values}.")
    if quality is not None:
        scored = len(quality.point_recall)
        nearest = counted(quality.n_neighbors, "nearest neighbour")
        among = f" among {scored:,} drawn at random" * (scored < n)
        click.echo(
            f"A sample keeps {quality.recall:.0%} of its {nearest}{among}; trustworthiness "
            f"{quality.trustworthiness:.3f}, continuity {quality.continuity:.3f}, "
            f"stress {quality.stress:.3f}."
        )
    click.echo(legible(f"Wrote {', '.join(map(str, written[:-1]))} and {written[-1]}."))
    show_private(written)


def _value(text: str) -> Any:
    """Read a number, true, false, none or a list; anything else is a word."""
    try:
        return None if text.lower() == "none" else json.loads(text.lower())
    except json.JSONDecodeError:
        return text
