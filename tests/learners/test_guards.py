"""Tests of leakage warnings, exclusion of `predict` output columns, and the provenance header."""

import numpy as np
import polars as pl
import pytest
from support.models import format_model_body
from support.paths import EXAMPLES_DIRECTORY
from support.seeds import parametrize_seeds

import inducer

CREDIT = pl.read_csv(EXAMPLES_DIRECTORY / "credit.csv")
IS_BAD = pl.col("Status") == "bad"


@parametrize_seeds
@pytest.mark.parametrize("leak_type", ["category", "number", "presence"])
def test_learn_warns_about_target_leakage(caplog, seed, leak_type):
    noise = pl.Series(np.random.default_rng(seed).random(CREDIT.height))
    is_collected = IS_BAD ^ (noise < 0.005)
    leak = {
        "category": pl.when(is_collected).then(pl.lit("agency")).otherwise(pl.lit("none")),
        "number": is_collected * 90 + noise * 30,
        "presence": pl.when(is_collected).then(noise),
    }[leak_type]
    table = CREDIT.with_columns(Late=leak)
    inducer.learn(table, "Status", learner="1r")
    assert caplog.text.count("likely target leakage") == 1
    assert "column 'Late'" in caplog.text
    caplog.clear()
    inducer.learn(table, "Status", learner="1r", include="Late")
    assert "leak" not in caplog.text


def test_learn_reports_no_leakage_for_clean_or_high_cardinality_columns(caplog):
    sorted_by_class = CREDIT.sort("Status").with_columns(Town=pl.col("Price").cast(pl.String) + "x")
    inducer.learn(sorted_by_class, learner="1r", target="Status")
    for path in (EXAMPLES_DIRECTORY / "flights.csv", EXAMPLES_DIRECTORY / "tenis.csv"):
        inducer.learn(path, learner="1r")
    strong_predictors = CREDIT.with_columns(a=IS_BAD, b=IS_BAD ^ (pl.int_range(pl.len()) % 12 == 0))
    inducer.learn(strong_predictors, "Status", learner="1r")
    assert "leak" not in caplog.text


def test_learn_excludes_predict_output_columns(run_cli):
    CREDIT.write_csv("t.csv")
    model = inducer.learn("t.csv", max_rules=4)
    model.save("m.rules")
    run_cli("predict", "m.rules", "t.csv", "--reasons", 2, "-o", "once.csv")
    run_cli("predict", "m.rules", "once.csv", "-o", "twice.csv")
    result = run_cli("learn", "twice.csv", "--max-rules", 4)
    assert format_model_body(result.stdout) == format_model_body(model)
    assert "the columns that predict added are excluded: 'predicted_Status'" in result.stderr
    assert "chance_bad" in run_cli("learn", "once.csv", "--include", "chance_bad").stdout


def test_learn_keeps_user_columns_named_like_predict_output():
    table = CREDIT.select("Status", predicted_income="Income", confidence="Seniority")
    assert {*inducer.learn(table, "Status").inputs} == {"confidence", "predicted_income"}


def test_provenance_header_lists_table_rows_options_and_version(write_temp_file, tmp_path):
    table = write_temp_file(CREDIT.write_csv(), "my\nloans.csv")
    keep_path = write_temp_file("keep if Amount > 3000 then Status = bad", "policy.rules")
    options = {"keep": keep_path, "holdout": 0.5, "cost": ["bad as good = 5"], "missing": "NA,0"}
    model = inducer.learn(table, **options)
    assert str(model).split("\n")[0] == (
        f"# Learned by inducer {inducer.__version__} from 2,227 of the 4,454 rows of my loans.csv, "
        'with --target Status --holdout 0.5 --cost "bad as good = 5" --keep policy.rules '
        "--missing NA,0"
    )
    assert str(tmp_path) not in str(model)
    saved_path = tmp_path / "again.rules"
    model.save(saved_path)
    assert str(inducer.learn(table, keep=saved_path)).count("# Learned") == 1
