"""The search driver: selects, orders and refines rules to minimize loss plus complexity penalty."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from inducer._util.jit import is_jit_enabled
from inducer._util.progress import raise_if_cancelled, report_progress
from inducer._util.threads import map_in_parallel
from inducer.data.columns import FloatArray
from inducer.ir.value_set import ValueSet
from inducer.learners.rule_list import search
from inducer.learners.rule_list.coarse_binning import CoarseBinning
from inducer.learners.rule_list.search import DEFAULT_SLOT, Float32Array, MoveParameters, SearchData
from inducer.learners.tree.binning import BinCodeArray, Int64Array, OrderedBins
from inducer.syntax.nodes import And, Condition, join_conditions

MAX_RULES = 2000
_LARGE_TABLE_ROWS = 20_000  # above this, the last round is not spent on the worse list
_PENALTY_FACTORS = (0.25, 0.375, 0.5)  # per round: scales the penalty while rules are proposed
_CELLS_PER_KERNEL_CALL = 3e8  # the work between two cancellation checks

type _SnapshotAndConditionPenalty = tuple[RuleListSnapshot, float]


@dataclass(frozen=True)
class RuleListLimits:
    """The user's size limits and complexity penalty for a rule list."""

    max_rules: int = MAX_RULES
    max_conditions: int = 1 << 20  # per rule
    condition_penalty: float | None = None  # None to choose it automatically


@dataclass(frozen=True, eq=False)
class RuleListSnapshot:
    """An immutable copy of a rule list under search, with its loss and complexity."""

    masks: Int64Array  # shape (rule_count, attribute_count), in list order
    labels: Int64Array
    default_class: int
    loss: float
    complexity: float  # in conditions

    def build_conditions(self, binnings: Sequence[CoarseBinning]) -> list[Condition | None]:
        """Decode each rule's masks into a condition using `binnings`; add None for `otherwise`."""
        conditions: list[Condition | None] = []
        for rule_mask in self.masks.tolist():
            value_sets: dict[int, ValueSet] = {}
            for binning, mask in zip(binnings, rule_mask, strict=True):
                if mask != binning.all_bins_bitmask:
                    value_set = binning.build_value_set(mask)
                    # A nominal attribute with many values has several binnings.
                    if previous_set := value_sets.get(binning.attribute_index):
                        value_set = previous_set & value_set
                    value_sets[binning.attribute_index] = value_set
            conjuncts = (value_set.condition for value_set in value_sets.values())
            conditions.append(join_conditions(And, conjuncts))
        return [*conditions, None]


# Returns the penalty per condition, given the current list.
PenaltyFunction = Callable[[RuleListSnapshot], float]


def build_search_data(
    binnings: Sequence[CoarseBinning],
    code_columns: Sequence[BinCodeArray],
    utility_by_class_and_row: Float32Array,
) -> SearchData:
    """Pack `code_columns`, the coarse bin codes of each of `binnings`, into search arrays.

    `utility_by_class_and_row` has shape (class_count, row_count). The score table is empty, as for
    a plain list.
    """
    row_count = utility_by_class_and_row.shape[1]
    bin_codes = np.empty((row_count, len(binnings)), np.uint8)
    for attribute_index, column in enumerate(code_columns):
        bin_codes[:, attribute_index] = column
    bin_counts = np.array([binning.bins.bin_count for binning in binnings], np.int64)
    bin_offsets = np.cumsum(bin_counts) - bin_counts
    word_count = -(-row_count // 64)  # rounded up
    byte_count = -(-row_count // 8)
    cumulative_bitsets = np.zeros((bin_counts.sum(), word_count), np.uint64)
    bitset_bytes = cumulative_bitsets.view(np.uint8)[:, :byte_count]
    for column, offset, bin_count in zip(code_columns, bin_offsets, bin_counts, strict=True):
        is_at_or_below = column <= np.arange(bin_count, dtype=np.uint8)[:, None]
        packed_bits = np.packbits(is_at_or_below, axis=1, bitorder="little")
        bitset_bytes[offset : offset + bin_count] = packed_bits
    return SearchData(
        bin_codes=bin_codes,
        cumulative_bitsets=cumulative_bitsets,
        bin_offsets=bin_offsets,
        bin_counts=bin_counts,
        full_masks=np.array([binning.all_bins_bitmask for binning in binnings], np.int64),
        is_ordered=np.array([isinstance(binning.bins, OrderedBins) for binning in binnings]),
        allows_lower_bound=np.array([binning.is_increasing is not False for binning in binnings]),
        allows_upper_bound=np.array([binning.is_increasing is not True for binning in binnings]),
        has_other=np.array([binning.has_other_values_bin for binning in binnings]),
        # The more values a set is chosen from, the more it can gain by fitting noise.
        value_complexities=0.1 + 0.25 * np.log2(np.maximum(bin_counts - 2, 8) / 8),
        utility=utility_by_class_and_row,
        score_table=np.zeros((2, 0)),
    )


def search_best_rule_list(
    searchers: Sequence[RuleListSearcher], penalty_function: PenaltyFunction
) -> _SnapshotAndConditionPenalty:
    """Run `searchers` in parallel; return the best list of any round and its condition penalty."""
    snapshots = [searcher.take_snapshot() for searcher in searchers]
    for round_index, penalty_factor in enumerate(_PENALTY_FACTORS):
        report_progress(f"selecting rules: round {round_index + 1} of {len(_PENALTY_FACTORS)}")
        latest_snapshots = snapshots[-len(searchers) :]
        is_first_round = round_index == 0
        is_last_round = round_index == len(_PENALTY_FACTORS) - 1
        if is_last_round and len(searchers[0].search_data.bin_codes) > _LARGE_TABLE_ROWS:
            best_snapshot, _ = _select_best_snapshot_and_condition_penalty(
                latest_snapshots, penalty_function
            )
            best_searcher = searchers[latest_snapshots.index(best_snapshot)]
            for searcher in searchers:
                searcher.copy_rule_list_from(best_searcher)
        tasks = []
        for index, searcher in enumerate(searchers):
            # Exchanging rules early degrades the lists, so it is done only in the last round.
            peer_list = latest_snapshots[index - 1] if is_last_round else None
            tasks.append(
                partial(searcher.run_search_round, penalty_factor, is_first_round, peer_list)
            )
        snapshots += map_in_parallel(operator.call, tasks, is_jit_enabled())
    return _select_best_snapshot_and_condition_penalty(snapshots, penalty_function)


def _select_best_snapshot_and_condition_penalty(
    snapshots: Sequence[RuleListSnapshot], penalty_function: PenaltyFunction
) -> tuple[RuleListSnapshot, float]:
    """Return the rule list snapshot with the lowest penalized loss, and its condition penalty.

    The penalty is that of the snapshot with the lowest unpenalized loss.
    """
    penalty = penalty_function(min(snapshots, key=lambda snapshot: snapshot.loss))
    best_snapshot = min(
        snapshots, key=lambda snapshot: snapshot.loss + penalty * snapshot.complexity
    )
    return best_snapshot, penalty


@dataclass(eq=False)
class RuleListSearcher(ABC):
    """One local search for a rule list, starting from a list that has only the default rule.

    Rules that gain only in combination cannot be inserted one at a time. So each round inserts
    rules at a reduced penalty, then removes those whose gain does not exceed the full penalty.
    """

    # In conditions, per rule: a conclusion is one more thing to read.
    base_rule_complexity: ClassVar[float]
    search_data: SearchData
    penalty_function: PenaltyFunction
    limits: RuleListLimits
    default_class: int
    seed: list[int]

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)
        self.decision_list = search.create_decision_list(
            self.search_data, self.default_class, MAX_RULES
        )
        self.workspace = search.create_search_workspace(self.search_data, MAX_RULES)

    @abstractmethod
    def insert_candidate_rules(self, parameters: MoveParameters, is_first_round: bool) -> None:
        """Generate rules for poorly predicted rows, and insert those that exceed their penalty."""

    @abstractmethod
    def refit_rule_predictions(self) -> None:
        """Refit the rules' predicted classes or probabilities, which search moves hold fixed."""

    def take_snapshot(self) -> RuleListSnapshot:
        """Return a copy of the current rule list, with its loss and total complexity."""
        rules = self.decision_list
        slots = self.get_rule_slots_in_list_order()
        return RuleListSnapshot(
            masks=rules.masks[slots],
            labels=rules.labels[slots],
            default_class=int(rules.labels[DEFAULT_SLOT]),
            loss=-float(rules.row_utilities.sum(dtype=np.float64)),
            complexity=float(rules.complexities[slots].sum()),
        )

    def copy_rule_list_from(self, source: RuleListSearcher) -> None:
        """Replace this searcher's rule list with a copy of that of `source`."""
        used_slot_count = source.get_rule_slots_in_list_order().max(initial=DEFAULT_SLOT) + 1
        array: Any
        source_array: Any
        for array, source_array in zip(self.decision_list, source.decision_list, strict=True):
            # The coverage bitsets are large, so the unused slots at their end are not copied.
            is_coverage = array is self.decision_list.coverage_bitsets
            copied_range = slice(used_slot_count if is_coverage else None)
            array[copied_range] = source_array[copied_range]

    def run_search_round(
        self,
        penalty_factor: float,
        is_first_round: bool,
        other_searcher_rule_list: RuleListSnapshot | None,
    ) -> RuleListSnapshot:
        """Run one round of local search that adds, revises and prunes rules; return the rule list.

        Rules are added at `penalty_factor` times the size penalty, and pruned at the full one.
        The rules of `other_searcher_rule_list`, another searcher's list, are tried before any new
        candidates.
        """
        max_rules = min(MAX_RULES, 2 + self.limits.max_rules * 3 // 2)
        parameters = self.build_local_search_move_parameters(penalty_factor, max_rules)
        if not is_first_round:
            self._remove_and_retry_weakest_rules(parameters)
        if other_searcher_rule_list:
            self.apply_local_search_moves(
                search.MOVE_INSERT,
                other_searcher_rule_list.labels,
                parameters,
                other_searcher_rule_list.masks,
            )
        self.insert_candidate_rules(parameters, is_first_round)
        if is_first_round:
            self._revise_all_rules(parameters, perturb=False)
        parameters = self.build_local_search_move_parameters(penalty_factor, max_rules)
        self.insert_candidate_rules(parameters, is_first_round)
        self._revise_all_rules(parameters, perturb=False)
        self.prune_rules()
        return self.take_snapshot()

    def _remove_and_retry_weakest_rules(self, parameters: MoveParameters) -> None:
        """Remove the weakest third of the rules, revise the rest, then reinsert those that gain.

        The remaining rules may widen to cover the rows of the removed ones.
        """
        slots = self._sort_rule_slots_by_net_gain()[: len(self.get_rule_slots_in_list_order()) // 3]
        masks = self.decision_list.masks[slots[::-1]]
        labels = self.decision_list.labels[slots[::-1]]
        self.apply_local_search_moves(search.MOVE_REMOVE, slots, parameters)
        self._revise_all_rules(parameters, perturb=False)
        self.apply_local_search_moves(search.MOVE_INSERT, labels, parameters, masks)

    def prune_rules(self) -> None:
        """Remove the rules that gain less than the full penalty, then enforce the rule limit."""
        parameters = self.build_local_search_move_parameters(1, self.limits.max_rules)
        self._revise_all_rules(parameters, perturb=True)
        while (
            excess_count := len(self.get_rule_slots_in_list_order()) - self.limits.max_rules
        ) > 0:
            weakest_slots = self._sort_rule_slots_by_net_gain()[: 1 + excess_count // 4]
            self.apply_local_search_moves(search.MOVE_REMOVE, weakest_slots, parameters)
            self._revise_all_rules(parameters, perturb=False)
        self._revise_all_rules(parameters, perturb=True)

    def build_local_search_move_parameters(
        self, penalty_factor: float, max_rules: int
    ) -> MoveParameters:
        """Return the rule search's size limits, and its size penalty times `penalty_factor`."""
        penalty = self.penalty_function(self.take_snapshot()) * penalty_factor
        return MoveParameters(
            penalty, self.base_rule_complexity, int(self.limits.max_conditions), int(max_rules)
        )

    def get_rule_slots_in_list_order(self) -> Int64Array:
        """Return the rules' storage indices (slots) in list order, without the default rule's."""
        rule_count = self.decision_list.positions[DEFAULT_SLOT]
        return self.decision_list.slot_order[:rule_count].copy()

    def _sort_rule_slots_by_net_gain(self) -> Int64Array:
        """Return the storage indices of the list's rules, in ascending order of net gain."""
        slots = self.get_rule_slots_in_list_order()
        return slots[np.argsort(self.decision_list.net_gains[slots], kind="stable")]

    def sample_rows_by_regret(
        self,
        regrets: FloatArray | Float32Array,
        sample_size: int,
        min_total_regret_to_sample: float,
    ) -> Int64Array:
        """Draw up to `sample_size` row indices, with replacement, in proportion to `regrets`.

        Return none unless the sum of `regrets` exceeds `min_total_regret_to_sample`.
        """
        cumulative_regrets = np.cumsum(regrets, dtype=np.float64)
        total_regret = cumulative_regrets[-1]
        draw_count = (
            min(sample_size, len(regrets)) if total_regret > min_total_regret_to_sample else 0
        )
        draws = self.rng.random(draw_count) * total_regret
        row_indices: Int64Array = np.searchsorted(cumulative_regrets, draws)
        return row_indices

    def _revise_all_rules(self, parameters: MoveParameters, perturb: bool) -> None:
        """Remove, refine and reinsert each rule, weakest first, then refit their predictions."""
        slots = self._sort_rule_slots_by_net_gain()
        self.apply_local_search_moves(search.MOVE_REVISE, slots, parameters, perturb=perturb)
        self.refit_rule_predictions()

    def apply_local_search_moves(
        self,
        move_type: int,
        new_rule_classes_or_existing_rule_slots: Int64Array,
        parameters: MoveParameters,
        new_rule_masks: Int64Array | None = None,
        perturb: bool = False,
    ) -> None:
        """Apply local search moves that insert, revise or remove a rule, in cancellable batches.

        See `search.apply_local_search_moves` for the arguments. With `perturb`, each rule is
        also refined without one randomly chosen predicate.
        """
        move_count = len(new_rule_classes_or_existing_rule_slots)
        draws = self.rng.integers(0, 1 << 20, move_count) if perturb else np.full(move_count, -1)
        if new_rule_masks is None:
            new_rule_masks = self.decision_list.masks  # not read, but the kernel needs its type
        batch_size = max(1, int(_CELLS_PER_KERNEL_CALL / self.search_data.bin_codes.size))
        for start in range(0, move_count, batch_size):
            raise_if_cancelled()
            batch = slice(start, start + batch_size)
            search.apply_local_search_moves(
                self.search_data,
                self.decision_list,
                move_type,
                new_rule_masks[batch],
                new_rule_classes_or_existing_rule_slots[batch],
                draws[batch],
                parameters,
                self.workspace,
            )
