"""Names that only count, such as x0, x1, x2."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

#: A name takes 60 bytes, so millions of them would take more memory than the work itself.
MOST_LISTED = 100_000


@dataclass(frozen=True)
class Numbered(Sequence[str]):
    prefix: str
    numbers: range

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [f"{self.prefix}{number}" for number in self.numbers[at]]
        return f"{self.prefix}{self.numbers[at]}"

    def __iter__(self) -> Iterator[str]:
        return (f"{self.prefix}{number}" for number in self.numbers)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Numbered):
            return (self.prefix, self.numbers) == (other.prefix, other.numbers)
        if not isinstance(other, list) or len(other) != len(self):
            return False
        return all(own == name for own, name in zip(self, other, strict=True))


def numbered(prefix: str, numbers: range) -> Any:
    """Return a list of the names; or, for very many, a sequence that makes each when asked."""
    names = Numbered(prefix, numbers)
    return names if len(numbers) > MOST_LISTED else list(names)
