"""A sample of the hunt that `array_programs.py` makes."""

import pytest
from array_programs import Writer, check


@pytest.mark.parametrize(("backend", "seeds"), [("interpreter", range(60)), ("cpu", range(60, 80))])
def test_random_programs_mean_what_they_do_in_numpy(backend, seeds):
    outcomes = {seed: check(Writer(seed).program(), seed, backend) for seed in seeds}
    assert {seed: complaint for seed, (complaint, _) in outcomes.items() if complaint} == {}
    assert sum(fallback is not None for _, fallback in outcomes.values()) <= len(seeds) // 5
