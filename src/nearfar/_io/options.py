"""The choices that steer reading."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal

from nearfar._core.errors import InputError, require_choice
from nearfar._core.files import PathLike


class AbsentError(InputError):
    """The file lacks the layer or sheet that an option names; ``found`` says what it has."""

    def __init__(self, found: str, option: str = "layer", remedy: str = "") -> None:
        super().__init__(f"{found} {remedy}".strip())
        self.found, self.option = found, option


@dataclass(frozen=True)
class Options:
    """The arguments of ``read``; ``model_features`` are a saved model's, with their positions."""

    label: str | None = None
    target: tuple[str, ...] = ()
    time: str | None = None
    event: str | None = None
    event_value: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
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
    missing_value: tuple[str, ...] = ()
    missing_label: tuple[str, ...] = ()
    below_limit: str | None = None
    model_features: Mapping[str, int] = field(default_factory=dict)
    #: Other names that are known to be features, and so show which way the table runs.
    known_features: tuple[str, ...] = ()
    #: As in ``Meaning``, from a model's training data.
    limits: Mapping[str, float] = field(default_factory=dict)
    diagonal: float | None = None
    #: The number of features of a model that fills gaps. For it, what has no values is still data.
    n_filled: int = 0

    def __post_init__(self) -> None:
        # A column may go by its number.
        for name in ("label", "time", "event", "groups", "batch", "ids", "sheet"):
            if (given := getattr(self, name)) is not None and given is not False:
                object.__setattr__(self, name, str(given))
        for name in (
            "target",
            "event_value",
            "where",
            "covariates",
            "annotations",
            "ignore",
            "missing_value",
            "missing_label",
        ):
            given = getattr(self, name)
            several = [given] if isinstance(given, str | Real) else () if given is None else given
            object.__setattr__(self, name, tuple(map(str, several)))
        require_choice("samples_in", self.samples_in, ("rows", "columns", None))
        require_choice("header", self.header, (True, False, None))
        require_choice("decimal", self.decimal, (".", ",", None))
        require_choice("below_limit", self.below_limit, ("half", "limit", "zero", "missing", None))
        if self.label is not None and self.target:
            raise InputError("Give --label for classes or --target for a quantity, not both.")
        if self.time is None and self.event is None and not self.event_value:
            return
        if self.time is None or self.event is None or self.time == self.event:
            raise InputError(
                "Survival needs two columns: --time for how long each sample was followed, and "
                "--event for whether that ended in the event."
            )
        if self.label is not None or self.target:
            raise InputError("Give one outcome: --time with --event, or --label, or --target.")

    @property
    def y_names(self) -> tuple[str, ...]:
        if self.time is not None and self.event is not None:
            return self.time, self.event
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
