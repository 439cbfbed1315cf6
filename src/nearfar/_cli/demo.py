"""``nearfar demo``."""

from pathlib import Path

import click

from nearfar._cli.analyze import run
from nearfar._cli.showing import say

N_NOISE, NOISE_SD = 2000, 8
NUMERALS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="nearfar-demo",
    metavar="DIR",
    help="The folder to write to. Default: nearfar-demo.",
)
def demo(out: Path) -> None:
    """Bury handwritten digits in noise, then diagnose and recover them."""
    import numpy as np
    from sklearn.datasets import load_digits

    from nearfar._core.files import require_writable
    from nearfar._goals.analysis import OUTPUTS
    from nearfar._io import Dataset

    require_writable(out / name for name in OUTPUTS)
    digits = load_digits()
    noise = np.random.default_rng(0).normal(scale=NOISE_SD, size=(len(digits.data), N_NOISE))
    made_up = (
        "This is a demonstration: the 64 pixels of scikit-learn's handwritten digits, beside "
        f"{N_NOISE} columns of random noise (standard deviation {NOISE_SD}) that we added."
    )
    data = Dataset(
        np.hstack([digits.data, noise]),
        np.array(NUMERALS, dtype=object)[digits.target],
        [f"image{row + 1}" for row in range(len(noise))],
        [*digits.feature_names, *(f"noise{column + 1}" for column in range(N_NOISE))],
        notes=(made_up,),
        y_name="digit",
    )
    say(made_up)
    click.echo(data.summary(), err=True)
    run(data, out, title=f"Demo: digits beside {N_NOISE} added columns of noise")
