"""What the host does to a row's cells before the hardware sees them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.schema import require
from bitneuron.support.tables import Batch
from bitneuron.support.tables.cells import is_missing
from bitneuron.support.text import listed, shown

_NO_CATEGORY = "-9876543"


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """The number in a `column`, or with a `category`, 1 if the cell is that and otherwise 0.

    A cell that is empty, or that says `NA` or the like, stands for `fill`.
    """

    column: int
    fill: float | str | None = None
    category: str | None = None


class Encoding(msgspec.Struct, frozen=True, dict=True):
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

    @cached_property
    def is_plain(self) -> bool:
        """Whether it changes nothing."""
        count = len(self.features)
        return count == self.columns and self.features == self.plain(count).features

    @property
    def used(self) -> list[int]:
        """The columns that the features come from."""
        return sorted({feature.column for feature in self.features})

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """Each feature's column, with its category as in `colour=red`."""
        names = self.names
        return names and tuple(
            names[each.column] + ("" if each.category is None else f"={each.category}")
            for each in self.features
        )

    def rows(self, batch: Batch, places: dict[int, int]) -> Floats:
        """The features of a table's rows. `places` says where in it each `used` column is."""
        if self.is_plain:
            return batch.numbers(list(places.values()))
        parts: dict[int, Floats] = {}
        for missing in (False, True):
            numbers = {
                k: each
                for k, each in enumerate(self.features)
                if each.category is None and missing == (each.fill is not None)
            }
            if numbers:
                found = batch.numbers([places[x.column] for x in numbers.values()], missing=missing)
                fills = np.array([each.fill for each in numbers.values()], float)
                parts.update(zip(numbers, np.where(np.isnan(found), fills, found).T, strict=True))
        for column, hot in self._categories().items():
            indices = self._indices(column, batch.text(places[column], missing=True), hot)
            parts |= {k: (indices == k) * 1.0 for k in hot}
        return np.column_stack([parts[k] for k in range(len(self.features))])

    def _categories(self) -> dict[int, dict[int, Feature]]:
        """For each column of categories, its features by their numbers."""
        found: dict[int, dict[int, Feature]] = {}
        for k, each in enumerate(self.features):
            if each.category is not None:
                found.setdefault(each.column, {})[k] = each
        return found

    def _indices(self, column: int, cells: Sequence[str], hot: dict[int, Feature]) -> Any:
        """For each cell, the number of the feature that it sets, or -1."""
        known = self.known.get(column)
        exact = dict.fromkeys(known or (), -1) | {str(x.category): k for k, x in hot.items()}
        loose = {_loose(text): k for text, k in exact.items()}
        fill, index = next(iter(hot.values())).fill, {}
        for cell in dict.fromkeys(cells):
            absent = not cell or (is_missing(cell) and cell not in exact)
            text = str(fill) if absent and fill else cell
            index[cell] = exact.get(text, loose.get(_loose(text)))
            if index[cell] is None and known:
                name = shown(self.names[column]) if self.names else column + 1
                raise BitneuronError(
                    f"column {name} holds {shown(cell)}, and the model knows only {listed(known)}"
                )
        return np.array([-1 if index[cell] is None else index[cell] for cell in cells])

    def cells(self, rows: Floats) -> NDArray[Any]:
        """Cells that give `rows`: the text of categories, numbers, and NaN in place of a fill."""
        cells = np.zeros((len(rows), self.columns), object)
        for column, hot in self._categories().items():
            taken = {each.category for each in hot.values()}
            others = (text for text in self.known.get(column, ()) if text not in taken)
            cells[:, column] = next(others, _NO_CATEGORY)
        for each, values in zip(self.features, rows.T, strict=True):
            if each.category is None:
                cells[:, each.column] = np.where(values == each.fill, np.nan, values)
            else:
                cells[values == 1, each.column] = each.category
        return cells


def _loose(text: str) -> float | str:
    """What two spellings of a category share: `3.0` is `3`, and `TRUE` is `1`."""
    try:
        return float({"true": "1", "false": "0"}.get(text.strip().lower(), text))
    except ValueError:
        return text.strip()
