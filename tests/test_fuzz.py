"""A short run of the mutation fuzzer."""

import pytest
from fuzz import run_fuzz_case


@pytest.mark.slow
def test_mutated_inputs_load_or_raise_inducer_error(tmp_path):
    accepted_count = sum(run_fuzz_case(seed, tmp_path / "input") for seed in range(400))
    assert 20 < accepted_count < 380
