"""Models that earlier versions saved still load, and give what they gave then."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearfar
from nearfar._compute.validation import dense
from nearfar._io.model import FORMAT
from nearfar._methods.registry import STORED

KEPT = Path(__file__).parent / "kept_models"


def test_every_type_has_a_kept_model():
    lacking = set(STORED) - {path.stem for path in (KEPT / f"format{FORMAT}").glob("*.nearfar")}
    assert not lacking, "Run python tests/files/keep_models.py, and commit what it writes."


@pytest.mark.parametrize(
    "path", sorted(KEPT.glob("*/*.nearfar")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_model_gives_its_kept_output(path):
    model = nearfar.load(path)
    with np.load(path.with_suffix(".npz")) as archive:
        kept = dict(archive)
    X = pd.DataFrame(kept.pop("X"), columns=model.feature_names_in_)
    assert kept
    for method, expected in kept.items():
        found = getattr(model, method)(X)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(dense(found), expected, rtol=1e-7, atol=1e-9)
        else:
            np.testing.assert_array_equal(found.astype(str), expected)
