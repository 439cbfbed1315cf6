"""``nearfar diagnose``."""

import json
from pathlib import Path
from typing import Any

import click

import nearfar
from nearfar._cli.inputs import data_options, load_data, preprocessing_steps
from nearfar._cli.options import PATH, anonymous_option, design_options, given, metric_options
from nearfar._cli.showing import show_evidence, show_verdict

#: From best to worst.
VERDICTS = ("meaningful", "diluted", "noise-like")


@click.command()
@click.argument("file", type=PATH)
@design_options
@metric_options
@click.option("--json", "as_json", is_flag=True, help="Print all figures as JSON.")
@anonymous_option
@click.option(
    "--fail-on",
    type=click.Choice(VERDICTS),
    metavar="VERDICT",
    help="Exit with status 1 on this verdict. 'diluted' includes the worse 'noise-like'.",
)
@click.option("--device", default="cpu", metavar="NAME", help="cpu, or cuda for a GPU (PyTorch).")
@data_options
def diagnose(file: Path, as_json: bool, fail_on: str | None, **options: Any) -> None:
    """Tell whether the nearest neighbours in FILE can be trusted."""
    from nearfar._report.sharing import Sharing

    data, asked = load_data(file, options), given(options, "metric", "p", "device", "random_state")
    diagnosis = nearfar.diagnose(data, preprocessing=preprocessing_steps(options), **asked)
    diagnosis = Sharing(data, options["anonymous"]).record(diagnosis)
    if as_json:
        click.echo(json.dumps(diagnosis.to_dict(), indent=1))
    else:
        show_verdict(diagnosis)
        show_evidence(diagnosis)
    if diagnosis.verdict == fail_on or (fail_on, diagnosis.verdict) == VERDICTS[1:]:
        raise SystemExit(1)
