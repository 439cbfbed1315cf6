"""The base of every result."""

import html
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform

import numpy as np

from nearfar._core.numbered import Numbered

#: ``field(metadata=BULKY)`` keeps a field, such as a matrix or a model, out of ``to_dict``.
BULKY = {"bulky": True}


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class Record:
    """Each subclass is a frozen dataclass."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, repr=False, eq=False)(cls)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as values that strict JSON can hold; NaN and infinity become None."""
        kept = (f.name for f in fields(self) if not f.metadata.get("bulky"))
        return {name: plain(getattr(self, name)) for name in kept}

    def __repr__(self) -> str:
        parts = (f"{name}={text}" for name, text in self._shown())
        return f"{type(self).__name__}({', '.join(parts)})"

    def _shown(self) -> list[tuple[str, str]]:
        return [(f.name, _brief(getattr(self, f.name))) for f in fields(self) if f.repr]

    def _repr_html_(self) -> str:
        """Show the fields as a table in a notebook."""
        rows = "".join(
            f"<tr><th>{name}</th><td>{html.escape(text)}</td></tr>" for name, text in self._shown()
        )
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"


class Finding(Record):
    """Something that a user should know of the data or a result.

    Attributes
    ----------
    kind, message, next_step : its fixed code, such as "replicates"; what was found; what to do
    count, names : how many samples or features it concerns, and the first few
    """

    kind: str
    message: str
    next_step: str = field(default="", repr=False)
    count: int = field(default=0, repr=False)
    names: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.message} {self.next_step}".strip()


def plain(value: Any) -> Any:
    """Convert records, arrays and NumPy scalars to lists, dicts and Python scalars."""
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Numbered):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if getattr(value, "ndim", 0):
        return f"<{' × '.join(map(str, value.shape))} array>"
    if isinstance(value, list | tuple | Numbered):
        return f"<{len(value)} items>" if len(value) > 4 else f"({', '.join(map(_brief, value))})"
    return repr(value)
