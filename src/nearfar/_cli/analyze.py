"""``nearfar analyze``."""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click

import nearfar
from nearfar._cli.inputs import data_options, input_paths, load_data, preprocessing_steps
from nearfar._cli.options import PATH, design_options, given, metric_options, out_folder
from nearfar._cli.showing import say, show_choice, show_verdict
from nearfar._core.files import require_writable
from nearfar._goals.table import GOALS, Options, default_goal

#: For each option, the goals that alone use it.
USERS = {o.name: [goal for goal in GOALS if o.name in GOALS[goal].options] for o in fields(Options)}


def goal_options(command: Any) -> Any:
    for field in reversed(fields(Options)):
        flag, kind, text = (field.metadata[key] for key in ("flag", "type", "help"))
        text = ": ".join(filter(None, [", ".join(USERS[field.name]), text]))
        click.option(flag, field.name, type=kind, is_flag=kind is bool, help=text)(command)
    return command


@click.command()
@click.argument("file", type=PATH)
@click.option(
    "--goal",
    type=click.Choice(list(GOALS)),
    metavar="GOAL",
    help=f"{', '.join(GOALS)}. Default: {default_goal('label')} with --label, "
    f"{default_goal('target')} with --target, else {default_goal(None)}.",
)
@out_folder("result")
@design_options
@goal_options
@metric_options
@data_options
def analyze(file: Path, out: Path, **options: Any) -> None:
    """Diagnose FILE, find the reduction that serves a goal, and report.

    Writes report.html, summary.json, reduced.csv (reduced.npy for an array) and model.nearfar.
    """
    from nearfar._goals.analysis import OUTPUTS

    require_writable([out / name for name in OUTPUTS], input_paths(file, options))
    data = load_data(file, options)
    goal = options["goal"] or default_goal(data.outcome_role)
    for option in fields(Options):
        if options[option.name] is not None and goal not in (USERS[option.name] or GOALS):
            users = " or ".join(USERS[option.name])
            raise click.UsageError(f"{option.metadata['flag']} applies only with --goal {users}.")
    asked = given(options, *USERS, "goal", "metric", "p", "random_state")
    result = nearfar.analyze(data, preprocessing=preprocessing_steps(options), **asked)
    report(result, file.name, out)


def report(result: nearfar.Analysis, title: str, out: Path) -> None:
    """Write the folder, and print the outcome."""
    run = {"title": title, "command": click.get_current_context().meta["command"]}
    written = replace(result, _run=result._run | run).save(out)
    show_verdict(result.diagnosis)
    show_choice(result)
    click.echo()
    say(f"Wrote {', '.join(p.name for p in written)} to {out}. Open {written[0]} in a browser.")
