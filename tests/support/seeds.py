"""A marker that runs a test once per random seed. `TEST_SEEDS` sets the seed count."""

import os

import pytest

parametrize_seeds = pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_SEEDS", 3))))
