"""What the host does to a row's cells before the hardware sees them."""

from typing import Self

import msgspec

from bitneuron.support.schema import require


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """The number in a `column`, or with a `category`, 1 if the cell is that and otherwise 0.

    An empty cell stands for `fill`.
    """

    column: int
    fill: float | str | None = None
    category: str | None = None


class Encoding(msgspec.Struct, frozen=True):
    """Makes `features` from the data's `columns`, which have `names` if the model knows them.

    `known` holds all that a column of categories may contain, where the model allows no other.
    """

    columns: int
    features: tuple[Feature, ...]
    names: tuple[str, ...] | None = None
    known: dict[int, tuple[str, ...]] = {}

    def __post_init__(self) -> None:
        used = {feature.column for feature in self.features} | self.known.keys()
        require(all(0 <= k < self.columns for k in used), "each column", "one of the data's")
        require(self.names is None or len(self.names) == self.columns, "names", "one a column")
        numbers = [feature.fill for feature in self.features if feature.category is None]
        require(not any(isinstance(fill, str) for fill in numbers), "a number's fill", "a number")

    @classmethod
    def plain(cls, columns: int, names: tuple[str, ...] | None = None) -> Self:
        """Each column is a feature, as it stands."""
        return cls(columns, tuple(map(Feature, range(columns))), names)

    @property
    def is_plain(self) -> bool:
        """Whether it changes nothing."""
        return self.features == self.plain(self.columns).features
