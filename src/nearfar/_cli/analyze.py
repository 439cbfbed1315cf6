"""``nearfar analyze``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nearfar._cli.inputs import data_options, input_paths, load_data, preprocessing_steps
from nearfar._cli.metric import metric_for, metric_options
from nearfar._cli.showing import say, show_choice, show_verdict

if TYPE_CHECKING:
    from nearfar._io import Dataset

GOALS = ("classify", "regress", "search", "cluster", "visualize")
#: The options that one goal alone uses.
GOAL_OF = {"recall": "search", "dims": "visualize", "clusters": "cluster"}


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--goal",
    type=click.Choice(GOALS),
    metavar="GOAL",
    help=f"{', '.join(GOALS)}. Default: classify with --label, regress with --target, "
    "else visualize.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="result",
    metavar="DIR",
    help="The folder to write to. Default: result.",
)
@click.option("--groups", metavar="COL", help="Keep the samples of a patient or batch on one side.")
@click.option("--recall", type=float, help="search: the share of neighbours to keep. Default: 0.9.")
@click.option(
    "--neighbors", type=int, metavar="K", help="search, visualize: how many. Default: 10."
)
@click.option("--dims", type=int, metavar="D", help="visualize: 2 or 3. Default: 2.")
@click.option("--clusters", type=int, metavar="K", help="cluster: how many. Default: chosen.")
@click.option("--autoencoder", is_flag=True, help="Try an autoencoder too (slow; needs PyTorch).")
@click.option("--time-budget", type=float, metavar="SECONDS", help="Start no candidate after this.")
@metric_options
@data_options
def analyze(file: Path, goal: str | None, out: Path, **options: Any) -> None:
    """Diagnose FILE, find the reduction that serves a goal, and report.

    Writes report.html, summary.json, reduced.csv (reduced.npy for an array) and model.nearfar.
    """
    from nearfar._core.files import require_writable
    from nearfar._goals.analysis import OUTPUTS
    from nearfar._goals.analyze import default_goal

    require_writable([out / name for name in OUTPUTS], input_paths(file, options))
    column = options["groups"]
    data = load_data(file, options, annotations=[column] if column else [])
    for name, own in GOAL_OF.items():
        if options[name] is not None and own != (goal or default_goal(data)):
            raise click.UsageError(f"--{name} applies only with --goal {own}.")
    asked = {
        "recall": options["recall"],
        "n_neighbors": options["neighbors"],
        "n_components": options["dims"],
        "n_clusters": options["clusters"],
    }
    run(
        data,
        out,
        title=file.name,
        goal=goal,
        groups=data.annotations[column] if column else None,
        metric=metric_for(data, options["metric"]),
        preprocessing=preprocessing_steps(options),
        random_state=options["seed"],
        **{name: options[name] for name in ("p", "autoencoder", "time_budget")},
        **{name: value for name, value in asked.items() if value is not None},
    )


def run(data: Dataset, out: Path, **options: Any) -> None:
    """Analyse, write the folder, and print the outcome."""
    from nearfar._goals.analyze import analyze_dataset

    command = click.get_current_context().meta["command"]
    result = analyze_dataset(data, command=command, **options)
    written = result._write(out)
    show_verdict(result.diagnosis)
    show_choice(result)
    click.echo()
    say(f"Wrote {', '.join(written)} to {out}. Open {out / written[0]} in a browser.")
