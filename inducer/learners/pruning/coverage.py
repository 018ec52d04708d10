"""Cache the rows that each condition matches, as packed bit masks."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from inducer.backends.vectorized import BatchEvaluator
from inducer.data.columns import IndexArray
from inducer.syntax.nodes import And, Condition, Or

PackedBits = NDArray[np.uint8]
BITWISE_OPERATORS = {And: np.bitwise_and, Or: np.bitwise_or}
_MAX_CACHE_BYTES = 1 << 27


class CoverageCache:
    """A memoized function from a condition to the bit mask of the rows that it matches."""

    def __init__(self, columns: BatchEvaluator) -> None:
        self.columns = columns
        self._cache: dict[Condition | None, PackedBits] = {}

    def __call__(self, condition: Condition | None) -> PackedBits:
        """Return the packed mask of the rows that `condition` matches; None matches all rows."""
        mask = self._cache.get(condition)
        if mask is None:
            if len(self._cache) * self.columns.row_count > 8 * _MAX_CACHE_BYTES:
                self._cache.clear()
            if isinstance(condition, And | Or):
                mask = reduce(BITWISE_OPERATORS[type(condition)], map(self, condition.operands))
            else:
                mask = np.packbits(self.columns.evaluate_condition(condition))
            self._cache[condition] = mask
        return mask

    @staticmethod
    def to_row_indices(mask: PackedBits) -> IndexArray:
        """Return the indices of the set bits in `mask`."""
        return np.flatnonzero(np.unpackbits(mask).view(np.bool_))
