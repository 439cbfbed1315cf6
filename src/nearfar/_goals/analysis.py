"""What ``analyze`` returns, and how it is written to a folder."""

import html
import json
import platform
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from scipy import sparse

import nearfar
from nearfar._compute.stored import Stored
from nearfar._core.errors import InputError
from nearfar._core.files import PathLike, staged_folder
from nearfar._core.records import BULKY
from nearfar._diagnose.results import Diagnosis
from nearfar._goals.results import Choice
from nearfar._io import Dataset
from nearfar._io.model import save
from nearfar._io.writing import write_coordinates
from nearfar._methods.registry import type_name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Of summary.json. Fields may be added within a format; none is removed or changes its meaning.
SUMMARY_FORMAT = 1
REPORT, SUMMARY, MODEL = "report.html", "summary.json", "model.nearfar"
OUTPUTS = (REPORT, SUMMARY, MODEL, "reduced.csv", "reduced.npy", "reduced.npz")
LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba")
#: Sparse data that stays unreduced is written as reduced.npz, if it has more values than this.
MOST_MADE_DENSE = 10**7


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Choice):
    """A diagnosis, the candidates that were compared, and the winner.

    Attributes
    ----------
    goal, diagnosis, candidates
    chosen : the name of the winning candidate
    score, measure, interval : its worth, on samples that took no part in fitting or choosing it
    baseline, unreduced_score : the same measure for guessing or noise, and for doing nothing
    recommendation, worth, warnings, methods : in plain words
    details : what is particular to the goal
    model : a fitted pipeline, from raw samples to reduced ones and to any predictions
    embedding : ``model.transform(X)``; if ``X`` is not in memory, a large one is computed as read
    """

    goal: str
    diagnosis: Diagnosis = field(repr=False)
    _data: Dataset = field(metadata=BULKY, repr=False)
    _run: dict[str, Any] = field(metadata=BULKY, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return what summary.json holds."""
        read = {"summary": self._data.summary(), "notes": list(self._data.notes)}
        return {"format": SUMMARY_FORMAT, **super().to_dict(), "data": read, "run": self._run}

    def figures(self) -> "dict[str, Figure]":
        """Return the report's plots by name, as new matplotlib figures."""
        from nearfar._report.analysis import plots

        return {name: plot.figure for name, plot in plots(self, self.diagnosis, self._data).items()}

    def save(self, folder: PathLike) -> None:
        """Write report.html, summary.json, the reduced data and model.nearfar: all, or none.

        A model that holds a transformer from outside nearfar is left out, with a warning.
        """
        self._write(Path(folder))

    def _write(self, folder: Path) -> list[str]:
        with staged_folder(folder) as scratch:
            (scratch / REPORT).write_text(self._page(), encoding="utf-8")
            summary = json.dumps(self.to_dict(), indent=1, allow_nan=False)
            (scratch / SUMMARY).write_text(f"{summary}\n", encoding="utf-8")
            self._write_embedding(scratch)
            if self._can_store_model(folder):
                save(self.model, scratch / MODEL)
            return [name for name in OUTPUTS if (scratch / name).exists()]

    def _write_embedding(self, folder: Path) -> None:
        Y, data = self.embedding, self._data
        if sparse.issparse(Y) and Y.shape[0] * Y.shape[1] > MOST_MADE_DENSE:
            sparse.save_npz(folder / "reduced.npz", Y)
        elif not isinstance(Y, Stored) or Y.density is None:  # Else it is the input itself.
            labels = getattr(self.details, "labels", None)
            extra = {} if labels is None else {"cluster": labels}
            names = None if data.from_array else self._column_names()
            write_coordinates(folder, Y, data, names, extra)

    def _column_names(self) -> list[str] | None:
        names = self._data.feature_names
        for _, step in self.model.steps:
            if not hasattr(step, "get_feature_names_out"):
                return None
            names = step.get_feature_names_out(names)
        return list(names)

    def _can_store_model(self, folder: Path) -> bool:
        try:
            for _, step in self.model.steps:
                type_name(step)
        except InputError as error:
            if (folder / MODEL).exists():
                raise InputError(
                    f"{error} The {MODEL} in {folder} is from another run; save to another folder."
                ) from error
            warnings.warn(f"{MODEL} was not written. {error}", stacklevel=4)
            return False
        return True

    def _page(self) -> str:
        from nearfar._report.analysis import page

        return page(self, self.diagnosis, self._data, self._run)

    def _repr_html_(self) -> str:
        """Show the report in a notebook, in a frame that keeps its styles to itself."""
        style = "width:100%;height:45rem;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._page())}"></iframe>'


def run_record(title: str, command: str, seed: int, preprocessing: Sequence[Any]) -> dict[str, Any]:
    """Return what it takes to repeat a run."""
    versions = {"nearfar": nearfar.__version__, "python": platform.python_version()}
    return {
        "title": title,
        "command": command,
        "seed": seed,
        "preprocessing": list(map(repr, preprocessing)),
        "versions": versions | {name: version(name) for name in LIBRARIES},
    }
