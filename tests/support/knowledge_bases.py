"""Random knowledge bases small enough to enumerate all inputs, with a reference evaluator."""

import operator
from collections import Counter
from itertools import product

import polars as pl
from hypothesis import strategies as st

import inducer

# One value from each equivalence class of the predicates below, including undeclared values. For
# `let z = 2 * x - n` the values cover only some classes: a proven property must hold on these
# rows, but a property that holds on them need not be proven.
DOMAINS = {
    "x": [step / 4 for step in range(-2, 12)],
    "n": [-1, 0, 1, 2],
    "c": ["p", "q", "unseen"],
    "t": ["u", "v", "w"],
}
ALL_INPUT_ROWS = [
    dict(zip(DOMAINS, row, strict=True))
    for row in product(*([*values, None] for values in DOMAINS.values()))
]
ALL_INPUTS_TABLE = pl.DataFrame(
    ALL_INPUT_ROWS, {"x": pl.Float64, "n": pl.Int64, "c": pl.String, "t": pl.String}
)
DECLARATIONS = (
    "attribute x: number\nattribute n: integer {0, 1}\nattribute c: {p, q}\nattribute t: text\n"
)
OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
}
CLASSES = ["a", "b", "d"]


def make_predicate_strategy(name, symbols, values):
    """Return a strategy for (attribute name, operator symbol, value) predicates on `name`."""
    return st.tuples(
        st.just(name), st.sampled_from([*symbols, "is missing"]), st.sampled_from(values)
    )


INPUT_PREDICATES = [
    make_predicate_strategy("x", OPERATORS, [1, 2]),
    make_predicate_strategy("z", OPERATORS, [1, 2]),
    make_predicate_strategy("n", ["=", ">"], [0, 1]),
    make_predicate_strategy("c", ["=", "!="], ["p", "q"]),
    make_predicate_strategy("t", ["=", "!="], ["u", "v"]),
]


def make_rule_list_strategy(*extra_predicates, max_rule_count=3):
    """Return a strategy for lists of (connective, literals, class, counts) rules.

    A literal is (is_negated, predicate). The last rule may be an `otherwise`, with no literals.
    """
    classes = st.sampled_from(CLASSES)
    counts = st.tuples(*[st.integers(0, 3)] * 3).filter(any)
    predicates = st.one_of(*extra_predicates, *extra_predicates, *INPUT_PREDICATES)
    literals = st.lists(st.tuples(st.booleans(), predicates), min_size=1, max_size=2)
    rules = st.lists(
        st.tuples(st.sampled_from(["and", "or"]), literals, classes, counts),
        min_size=1,
        max_size=max_rule_count,
    )
    default_rules = st.lists(st.tuples(st.just("and"), st.just([]), classes, counts), max_size=1)
    return st.builds(operator.add, rules, default_rules)


def make_class_predicate_strategy(*names):
    return st.one_of(make_predicate_strategy(name, ["=", "!="], CLASSES) for name in names)


CONFIDENCE_PREDICATES = st.one_of(
    make_predicate_strategy(f"confidence({name})", ["<", ">="], [0.5, 1]) for name in ("y", "m1.y")
)
# A spec maps each conclusion to its rules, and "method" to the way that `y` combines the models.
KNOWLEDGE_BASE_SPECS = st.fixed_dictionaries(
    {
        "tier": make_rule_list_strategy(),
        "m1.y": make_rule_list_strategy(make_class_predicate_strategy("tier")),
        "m2.y": make_rule_list_strategy(make_class_predicate_strategy("tier")),
        "m3.y": make_rule_list_strategy(),
        "method": st.sampled_from(["first", "vote"]),
        "out": make_rule_list_strategy(
            make_class_predicate_strategy("y", "m2.y", "tier"), CONFIDENCE_PREDICATES
        ),
    }
)


def format_literal(is_negated, predicate):
    name, symbol, value = predicate
    text = f"{name} {symbol} {value}" if symbol in OPERATORS else f"{name} {symbol}"
    return f"not {text}" if is_negated else text


def format_rule_list(target, rules, preamble=""):
    """Format `rules` as a rule file for `target`, with `preamble` after the declarations."""
    lines = [f"{DECLARATIONS}attribute {target}: {{a, b, d}}\n{preamble}let z = 2 * x - n"]
    for connective, literals, label, (a_count, b_count, d_count) in rules:
        condition = f" {connective} ".join(format_literal(*literal) for literal in literals)
        prefix = f"if {condition} then" if literals else "otherwise"
        lines.append(f"{prefix} {target} = {label} [a: {a_count}, b: {b_count}, d: {d_count}]")
    return "\n".join(lines)


def build_knowledge_base(spec):
    """Build the knowledge base that `spec` describes, with `out` as its target."""

    def build_model_with_counts(target, rules):
        preamble = "" if target == "tier" else "attribute tier: {a, b, d}\n"
        text = format_rule_list(target, rules, preamble)
        return inducer.parse(f'counted "{inducer.parse(text)._program.fingerprint}"\n{text}')

    models = {"layer": build_model_with_counts("tier", spec["tier"])}
    for alias in ("m1", "m2", "m3"):
        models[alias] = build_model_with_counts("y", spec[f"{alias}.y"])
    decide_statement = f"decide y by {spec['method']} of m1, m2, m3\n"
    return inducer.combine(
        format_rule_list("out", spec["out"], decide_statement), models, for_="out"
    )


def matches_rule(rule, facts):
    """Return whether the condition of `rule` is true, rather than false or unknown, for `facts`."""

    def is_satisfied(is_negated, predicate):
        name, symbol, operand = predicate
        value = facts[name]
        if symbol not in OPERATORS:
            return (value is None) != is_negated
        return value is not None and OPERATORS[symbol](value, operand) != is_negated

    connective, literals = rule[:2]
    results = (is_satisfied(*literal) for literal in literals)
    return all(results) if connective == "and" else any(results)


def infer_reference_facts(spec, row):
    """Return `row` extended with `z` and with each conclusion of `spec` and its confidence."""
    facts = {**row, "z": None if None in (row["x"], row["n"]) else 2 * row["x"] - row["n"]}

    def apply_rules(name):
        facts[name] = facts[f"confidence({name})"] = None
        for rule in spec[name]:
            if matches_rule(rule, facts):
                _, _, label, counts = rule
                facts[name] = label
                if sum(counts):
                    facts[f"confidence({name})"] = counts[CLASSES.index(label)] / sum(counts)
                return

    for name in ("tier", "m1.y", "m2.y", "m3.y"):
        apply_rules(name)
    voters = [name for name in ("m1.y", "m2.y", "m3.y") if facts[name]]
    votes = Counter(facts[name] for name in voters)
    facts["y"] = facts["confidence(y)"] = None
    if voters and spec["method"] == "first":
        facts["y"] = facts[voters[0]]
        facts["confidence(y)"] = facts[f"confidence({voters[0]})"]
    elif voters:
        facts["y"] = max((facts[name] for name in voters), key=votes.get)
        facts["confidence(y)"] = votes[facts["y"]] / len(voters)
    apply_rules("out")
    return facts


def compute_expected_output(spec, row):
    """Compute the value of `out` for `row` with the reference evaluator."""
    return infer_reference_facts(spec, row)["out"]


def enumerate_completions(spec, known_values):
    """Return (row, value of `out`) for each possible row that agrees with `known_values`."""
    return [
        (row, compute_expected_output(spec, row))
        for row in ALL_INPUT_ROWS
        if known_values.items() <= row.items()
    ]


def uses_let(*rule_lists):
    """Return whether any rule in `rule_lists` reads the `let` attribute `z`."""
    return any(
        predicate[0] == "z" for rules in rule_lists for rule in rules for _, predicate in rule[1]
    )


def get_rule_lists(spec):
    """Return the rule list of each conclusion in `spec`."""
    return [rules for name, rules in spec.items() if name != "method"]
