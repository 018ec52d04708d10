"""Bounding boxes of rules: for each input, the representative values that a rule allows.

Bounds over-approximate their rule. They serve to sample rows that match certain rules, and to skip
the rules that cannot match such a row.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from random import Random

import numpy as np

from inducer._util.jit import count_trailing_zeros
from inducer.backends.vectorized import BatchEvaluator
from inducer.data.columns import BoolArray, build_column
from inducer.datatypes.attribute_types import Value
from inducer.ir.domains import list_representative_values
from inducer.ir.graph import DecisionGraph
from inducer.syntax.nodes import Condition, collect_attribute_names_in_conditions, get_conjuncts

ValueBitset = int  # one bit per representative value of an input; bit 0 is the missing value
RuleBitset = int  # one bit per rule
RuleBounds = dict[str, ValueBitset]  # an omitted input is unconstrained
SamplePoint = dict[str, int]  # the index of each input's value; an omitted input is missing

_ALL_VALUES = -1
_MAX_SAMPLED_VALUES = 16  # per input, when looking for intersecting rules


class RuleBoundsIndex:
    """A bitset index from input values to the rules whose bounding boxes contain them.

    Attributes:
        bounds_by_rule: The bounding box of each of the indexed conditions.
    """

    def __init__(
        self, graph: DecisionGraph, target: str, conditions: Sequence[Condition | None]
    ) -> None:
        self._draw_uniform = Random(0).random
        self._cached_conjunct_bound = cache(self._compute_conjunct_bound)
        self._cached_rules_allowing_values = cache(self._find_rules_accepting_sample_of_values)
        self._values_by_attribute: dict[str, list[Value | None]] = {}
        self._evaluators_by_attribute: dict[str, BatchEvaluator] = {}
        for name in map(str, graph.find_required_inputs(target)):
            values = [None, *dict.fromkeys(list_representative_values(graph, name))]
            column = build_column(graph.get_data_type(name), values)
            self._values_by_attribute[name] = values
            self._evaluators_by_attribute[name] = BatchEvaluator({name: column}, len(values))
        self.bounds_by_rule = [self.compute_bounds(condition) for condition in conditions]
        self._all_rules: RuleBitset = (1 << len(conditions)) - 1
        self._modified_rules: RuleBitset = 0  # their entries in `_rules_by_value` are stale
        self._rules_by_value = {
            name: self._build_rule_bitset_per_value(name) for name in self._values_by_attribute
        }

    def compute_bounds(self, condition: Condition | None) -> RuleBounds:
        """Return the bounding box of `condition`, from its conjuncts that read a single input."""
        bounds: RuleBounds = {}
        conjunct_bounds = map(self._cached_conjunct_bound, get_conjuncts(condition))
        for name, values in filter(None, conjunct_bounds):
            bounds[name] = bounds.get(name, _ALL_VALUES) & values
        return bounds

    def _compute_conjunct_bound(self, conjunct: Condition) -> tuple[str, ValueBitset] | None:
        """Return the input that `conjunct` reads and the values of it that satisfy `conjunct`.

        Return None if `conjunct` reads several attributes, or one that is not an input.
        """
        name, *other_names = map(str, collect_attribute_names_in_conditions(conjunct))
        if other_names or name not in self._evaluators_by_attribute:
            return None
        return name, _pack_bitset(self._evaluators_by_attribute[name].evaluate_condition(conjunct))

    def _build_rule_bitset_per_value(self, attribute: str) -> list[RuleBitset]:
        """Return, for each representative value of `attribute`, the rules whose bounds allow it."""
        value_count = len(self._values_by_attribute[attribute])
        is_allowed = np.ones((value_count, len(self.bounds_by_rule)), np.bool_)
        for rule_index, bounds in enumerate(self.bounds_by_rule):
            if attribute in bounds:
                value_bytes = bounds[attribute].to_bytes(value_count // 8 + 1, "little")
                is_allowed[:, rule_index] = np.unpackbits(
                    np.frombuffer(value_bytes, np.uint8), count=value_count, bitorder="little"
                )
        return [_pack_bitset(rule_mask) for rule_mask in is_allowed]

    def replace_condition(self, rule_index: int, condition: Condition | None) -> None:
        """Set the bounding box of rule `rule_index` to that of `condition`."""
        self.bounds_by_rule[rule_index] = self.compute_bounds(condition)
        self._modified_rules |= 1 << rule_index

    def sample_bounds_difference(
        self, bounds: RuleBounds, excluded_bounds: RuleBounds
    ) -> RuleBounds | None:
        """Return a random sub-box of `bounds` outside `excluded_bounds`, or None if none exists."""
        differences = [
            (name, remaining_values)
            for name, excluded_values in excluded_bounds.items()
            if (remaining_values := self._get_allowed_values(name, bounds) & ~excluded_values)
        ]
        if not differences:
            return None
        name, values = differences[int(self._draw_uniform() * len(differences))]
        return bounds | {name: values}

    def _get_allowed_values(self, attribute: str, bounds: RuleBounds) -> ValueBitset:
        if attribute in bounds:
            return bounds[attribute]
        return (1 << len(self._values_by_attribute[attribute])) - 1

    def sample_point(self, bounds: RuleBounds) -> SamplePoint:
        """Return a random point within `bounds`; an input with no allowed value is missing."""
        return {
            name: self._choose_random_one_bit_index(values or 1) for name, values in bounds.items()
        }

    def _choose_random_one_bit_index(self, bitset: ValueBitset) -> int:
        lowest_index = count_trailing_zeros(bitset)
        start = lowest_index + int(self._draw_uniform() * (bitset.bit_length() - lowest_index))
        return start + count_trailing_zeros(bitset >> start)

    def decode_point(self, point: SamplePoint) -> dict[str, Value | None]:
        """Convert the value indices of `point` to a row that has a value or None for each input."""
        return {
            name: values[point.get(name, 0)] for name, values in self._values_by_attribute.items()
        }

    def find_rules_at_point(self, point: SamplePoint) -> RuleBitset:
        """Return a bitset of the rules that may match `point`, including all that do."""
        rules = self._all_rules
        for name, rule_bitsets in self._rules_by_value.items():
            rules &= rule_bitsets[point.get(name, 0)]
        return rules | self._modified_rules

    def find_intersecting_rules(self, bounds: RuleBounds) -> RuleBitset:
        """Return an approximate bitset of the rules whose bounding boxes intersect `bounds`."""
        rules = self._all_rules
        for name, values in bounds.items():
            rules &= self._cached_rules_allowing_values(name, values)
        return rules

    def _find_rules_accepting_sample_of_values(
        self, attribute: str, values: ValueBitset
    ) -> RuleBitset:
        """Return a bitset of the rules that accept any of some sampled `values` of an input."""
        if not values:
            return 0
        lowest_index = count_trailing_zeros(values)
        highest_index = values.bit_length() - 1
        stride = 1 + (highest_index - lowest_index) // _MAX_SAMPLED_VALUES
        rules = 0
        for start in (*range(lowest_index, highest_index, stride), highest_index):
            rules |= self._rules_by_value[attribute][start + count_trailing_zeros(values >> start)]
        return rules


def intersect_bounds(left: RuleBounds, right: RuleBounds) -> RuleBounds:
    """Return the bounding box of the values that both `left` and `right` allow."""
    return {
        name: left.get(name, _ALL_VALUES) & right.get(name, _ALL_VALUES) for name in left | right
    }


def _pack_bitset(mask: BoolArray) -> int:
    """Return an integer whose bit i is `mask[i]`."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def iter_set_bits(bitset: RuleBitset) -> Iterator[int]:
    """Yield the indices of the 1 bits of `bitset`, in ascending order."""
    while bitset:
        index = count_trailing_zeros(bitset)
        yield index
        bitset ^= 1 << index
