"""What the values of a data set stand for, as far as its reading decided that."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from nearfar._core.errors import InputError
from nearfar._data.dataset import Dataset

KEY = "nearfar"
AS_IS = "If it does hold such values, add --as-is (in Python, nearfar.apply(..., as_is=True))."


@dataclass(frozen=True)
class Meaning:
    """A model keeps that of its training data, and reads new data by it."""

    #: The matrix, block of columns and sheet, where one was chosen.
    layer: str | None = None
    sheet: str | None = None
    #: The sheet that was read unasked, of several. A new workbook need not have it.
    found_sheet: str | None = None
    missing_value: tuple[str, ...] = ()
    below_limit: str | None = None
    #: With ``below_limit``, each feature's least value: the limit of a cell that states none.
    limits: Mapping[str, float] = field(default_factory=dict)
    #: Whether similarities were made into distances; and their diagonal, if that is one number.
    similarities: bool = False
    diagonal: float | None = None
    #: The rest is only noted for a model. "logs" or "counts", where the data shows it.
    scale: str | None = None
    named: bool = False
    targets: tuple[str, ...] = ()
    positive: str | None = None

    def require_layer(self, given: "Meaning") -> None:
        """Refuse data from a file's first matrix, where another was meant."""
        if self.layer and given.layer is None:
            raise InputError(
                f"The model was trained on the layer {self.layer!r}, and the new data was not read "
                f"from one. Give nearfar.apply the file itself, or use nearfar.read(..., "
                f"layer={self.layer!r}). {AS_IS}"
            )


def meaning_of(data: Dataset) -> Meaning | None:
    """Return None for values that were handed over as they are, and not read."""
    return Meaning(**data.features.attrs[KEY]) if KEY in data.features.attrs else None


def with_meaning(data: Dataset, meaning: Meaning) -> Dataset:
    """It goes with the table of the features, and so ends where they are transformed."""
    features = data.features.copy(deep=False)
    features.attrs[KEY] = dict(vars(meaning))  # pandas writes these as JSON.
    return replace(data, features=features)
