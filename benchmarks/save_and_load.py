"""Check that rules learned from each ARFF table predict the same after saving and loading.

Usage: save_and_load.py DIRECTORY
"""

import logging
import sys
import tempfile
from pathlib import Path

import inducer

LEARNERS = ("id3", "1r", "c45", "rules")


def check_round_trips(table_directory, model_path):
    """Save each model to `model_path` and reload it; exit if its predictions change."""
    for table_path in sorted(table_directory.glob("*.arff")):
        table = inducer.read_table(table_path)
        summaries = []
        for learner in LEARNERS:
            model = inducer.learn(table, learner=learner)
            model.save(model_path)
            loaded_model = inducer.load(model_path)
            if not loaded_model.predict(table_path).equals(model.predict(table).cast(str)):
                sys.exit(f"{table_path.name}: the saved {learner} model predicts differently")
            accuracy = inducer.evaluate(loaded_model, table).accuracy
            summaries.append(f"{learner} {accuracy:6.1%} {loaded_model.rule_count:5} rules")
        print(f"{table_path.stem:15}", *summaries, sep="  ")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_round_trips(Path(sys.argv[1]), Path(temporary_directory, "model.rules"))
