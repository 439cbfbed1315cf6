"""``nearfar diagnose``."""

import json
from pathlib import Path
from typing import Any

import click

from nearfar._cli.inputs import data_options, load_data, preprocessing_steps
from nearfar._cli.metric import metric_for, metric_options
from nearfar._cli.showing import show_evidence, show_verdict

#: From best to worst.
VERDICTS = ("meaningful", "diluted", "noise-like")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@metric_options
@click.option("--json", "as_json", is_flag=True, help="Print all figures as JSON.")
@click.option(
    "--fail-on",
    type=click.Choice(VERDICTS),
    metavar="VERDICT",
    help="Exit with status 1 on this verdict. 'diluted' includes the worse 'noise-like'.",
)
@click.option("--device", default="cpu", metavar="NAME", help="cpu, or cuda for a GPU (PyTorch).")
@data_options
def diagnose(
    file: Path,
    metric: str | None,
    p: float,
    seed: int,
    device: str,
    as_json: bool,
    fail_on: str | None,
    **options: Any,
) -> None:
    """Tell whether the nearest neighbours in FILE can be trusted."""
    from nearfar._goals.preparing import diagnose_dataset, preprocessed

    data = preprocessed(load_data(file, options), preprocessing_steps(options))
    diagnosis = diagnose_dataset(
        data, metric=metric_for(data, metric), p=p, device=device, random_state=seed
    )
    if as_json:
        click.echo(json.dumps(diagnosis.to_dict(), indent=1))
    else:
        show_verdict(diagnosis)
        show_evidence(diagnosis)
    if diagnosis.verdict == fail_on or (fail_on, diagnosis.verdict) == VERDICTS[1:]:
        raise SystemExit(1)
