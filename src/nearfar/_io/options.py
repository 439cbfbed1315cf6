"""The choices that steer reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from nearfar._core.errors import InputError, require_choice
from nearfar._core.files import PathLike


@dataclass(frozen=True)
class Options:
    """The arguments of ``read``; ``model_features`` are a saved model's, with their positions."""

    label: str | None = None
    target: tuple[str, ...] = ()
    labels_from: PathLike | None = None
    groups: str | Literal[False] | None = None
    batch: str | Literal[False] | None = None
    covariates: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()
    samples_in: str | None = None
    ids: str | None = None
    ignore: tuple[str, ...] = ()
    features: str | None = None
    sheet: str | None = None
    layer: str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    similarities: bool = False
    model_features: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_choice("samples_in", self.samples_in, ("rows", "columns", None))
        require_choice("header", self.header, (True, False, None))
        require_choice("decimal", self.decimal, (".", ",", None))
        if self.label is not None and self.target:
            raise InputError("Give --label for classes or --target for a quantity, not both.")

    @property
    def y_names(self) -> tuple[str, ...]:
        return self.target if self.label is None else (self.label,)

    @property
    def others(self) -> tuple[str, ...]:
        """The names of what must be known about each sample beside its outcome."""
        return (
            *(name for name in (self.groups, self.batch) if name),
            *self.covariates,
            *self.annotations,
        )

    @property
    def wanted(self) -> tuple[str, ...]:
        """The names of everything that must be known about each sample."""
        return (*self.y_names, *self.others)
