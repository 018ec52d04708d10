"""Generators of tables and decision lists with extreme shapes."""

import numpy as np
import polars as pl

# The generator options for the smaller size of each shape. A shape with `rule_count` uses
# generated rules in place of learned ones, and scales its rule count, not its row count.
SHAPES = {
    "14 rows": {"row_count": 14},
    "1,000 rows": {"row_count": 1000},
    "100,000 rows": {"row_count": 100_000},
    "2,000 columns": {"row_count": 500, "column_count": 2000},
    "100 classes": {"class_count": 100},
    "1,000 classes": {"row_count": 1000, "class_count": 1000},
    "50,000 categories": {"row_count": 20_000, "category_count": 50_000},
    "half missing": {"missing_fraction": 0.5},
    "pure noise": {"noise_fraction": 1},
    "5 rules": {"column_count": 20, "rule_count": 5},
    "500 rules": {"column_count": 20, "rule_count": 500},
    "20 formulas": {"column_count": 20, "rule_count": 20, "style": "formulas"},
    "200 or-terms": {"column_count": 20, "rule_count": 200, "style": "or"},
}
DEFAULT_ROW_COUNT = 10_000


def is_categorical(column_index):
    """Return whether the generated column at `column_index` is categorical."""
    return column_index % 4 == 3


def generate_table(
    row_count=DEFAULT_ROW_COUNT,
    column_count=8,
    class_count=2,
    category_count=5,
    missing_fraction=0,
    noise_fraction=0.05,
):
    """Return a table whose class `y` depends on the first two columns, except for label noise.

    Every fourth column is categorical; `category_count` applies to the first of them.
    """
    rng = np.random.default_rng(1)
    numbers = rng.random((column_count, row_count)).round(4)
    scores = np.where(numbers[1] < 0.7, numbers[0], 1 - numbers[0])
    labels = (scores * (class_count - 1e-9)).astype(int)
    is_noisy = rng.random(row_count) < noise_fraction
    labels = np.where(is_noisy, rng.integers(0, class_count, row_count), labels)
    columns = {}
    for index, values in enumerate(numbers):
        is_missing = rng.random(row_count) < missing_fraction
        column = pl.Series(np.where(is_missing, np.nan, values), nan_to_null=True)
        if is_categorical(index):
            codes = pl.Series(rng.integers(0, category_count if index == 3 else 5, row_count))
            column = ("v" + codes.cast(pl.String)).set(column.is_null(), None)
        columns[f"a{index}"] = column
    return pl.DataFrame({**columns, "y": "c" + pl.Series(labels).cast(pl.String)})


def generate_rule_list(rule_count, column_count, style=""):
    """Return the text of a decision list whose rules are so narrow that most decide some rows.

    The `style` 'formulas' puts arithmetic in half of the numeric predicates, and 'or' joins all
    the conditions into one rule.
    """
    rng = np.random.default_rng(2)
    selectivity = min(0.5, rule_count**-0.25)

    def generate_predicate(index):
        if is_categorical(index):
            return f"a{index} = v{rng.integers(5)}"
        threshold = selectivity * rng.uniform(0.5, 1.5)
        if style == "formulas" and rng.random() < 0.5:
            group_start = index - index % 4
            return f"max(a{index}, a{group_start}) - 0.1 * a{group_start + 2} <= {threshold:.3f}"
        if rng.random() < 0.5:
            return f"a{index} <= {threshold:.3f}"
        return f"a{index} > {1 - threshold:.3f}"

    conditions = []
    for _ in range(rule_count):
        column_indices = rng.choice(column_count, 4, replace=False)
        conditions.append(" and ".join(map(generate_predicate, column_indices)))
    if style == "or":
        rules = [f"if {' or '.join(conditions)} then y = c1"]
    else:
        rules = [f"if {condition} then y = c{rng.integers(2)}" for condition in conditions]
    return "\n".join([*rules, "otherwise y = c0\n"])


def write_inputs(shape, scale_factor, directory):
    """Write table.csv, its first tenth as tenth.csv and, if `shape` has rules, generated.rules."""
    options = dict(SHAPES[shape])
    if rule_count := options.pop("rule_count", 0):
        style = options.pop("style", "")
        rule_text = generate_rule_list(rule_count * scale_factor, options["column_count"], style)
        (directory / "generated.rules").write_text(rule_text)
    else:
        options["row_count"] = options.get("row_count", DEFAULT_ROW_COUNT) * scale_factor
    table = generate_table(**options)
    table.write_csv(directory / "table.csv")
    table.head(max(14, table.height // 10)).write_csv(directory / "tenth.csv")
