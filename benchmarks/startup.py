"""Time the start-up of commands, relative to importing numpy, polars and lark."""

import os
import random
import tempfile
from pathlib import Path

from timing import (
    BASELINE_IMPORT,
    EXAMPLES_DIRECTORY,
    INDUCER_EXECUTABLE,
    time_baseline_import,
    time_command,
)


def write_long_rule_file(path, rule_count):
    """Write rules with four comparisons and class counts each. None matches a row of zeros."""
    randint = random.Random(0).randint
    rules = [
        f"r{index}: if {randint(1, 50)} < a <= {randint(51, 99)} and b > {randint(1, 99)} "
        f"and c in {{u, v{index}}} "
        f"then y = k{index % 3}  [k0: {randint(1, 99)}, k1: {randint(1, 99)}]"
        for index in range(rule_count)
    ]
    path.write_text("\n".join([*rules, "otherwise y = k0"]))


def benchmark_startup(directory):
    """Print each command's time and its limit, writing the input files to `directory`."""
    tennis_csv = EXAMPLES_DIRECTORY / "tenis.csv"
    learn_id3_arguments = ["learn", tennis_csv, "--learner", "id3"]
    short_rules_path = directory / "tenis.rules"
    time_command(INDUCER_EXECUTABLE, *learn_id3_arguments, "-o", short_rules_path, repeat_count=1)
    long_rules_path = directory / "long.rules"
    write_long_rule_file(long_rules_path, 1000)
    credit_lines = (EXAMPLES_DIRECTORY / "credit.csv").read_text().splitlines(keepends=True)
    credit_csv = directory / "credit.csv"
    credit_csv.write_text("".join(credit_lines[:1001]))
    tennis_facts = ["Cielo=Lluvia", "Temperatura=Alta", "Humedad=Alta", "Viento=Fuerte"]
    cold_cache_options = {
        "repeat_count": 1,
        "env": {**os.environ, "NUMBA_CACHE_DIR": str(directory / "cache")},
    }
    jobs = [
        ("--help", 1, ["--help"], {}),
        ("learn tenis.csv --learner id3", 2.5, learn_id3_arguments, {}),
        ("ask, 5 rules", 2.5, ["ask", short_rules_path, *tennis_facts], {}),
        ("ask, 1,000 rules", 5, ["ask", long_rules_path, "a=0", "b=0", "c=u"], {}),
        ("learn tenis.csv", 6, ["learn", tennis_csv], {}),
        ("learn, 1,000 rows", 6, ["learn", credit_csv], {}),
        ("learn, 1,000 rows, first run", 50, ["learn", credit_csv], cold_cache_options),
    ]
    baseline_seconds = time_baseline_import()
    print(f"{BASELINE_IMPORT:32}{baseline_seconds:6.2f} s")
    for title, max_ratio, arguments, options in jobs:
        seconds = time_command(INDUCER_EXECUTABLE, *arguments, **options)
        ratio = seconds / baseline_seconds
        print(f"{title:32}{seconds:6.2f} s {ratio:6.2f} times, limit {max_ratio}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_startup(Path(temporary_directory))
