"""Optimised graphs against the same graphs unoptimised. AUTOGRAPH_RANDOM_GRAPHS sets how many."""

import os
import random

import pytest
from random_graphs import Program, assert_same, assert_well_formed, tolerance_for

from autograph.runtime.optimize import optimize, options

COUNT = int(os.environ.get("AUTOGRAPH_RANDOM_GRAPHS", 400))
GROUPS = 4


@pytest.mark.parametrize("group", range(GROUPS))
def test_optimising_changes_no_result_effect_or_failure(group, monkeypatch):
    for seed in range(group, COUNT, GROUPS):
        program, chance = Program(seed), random.Random(seed)
        switches = {switch.value: seed % 3 > 0 or chance.random() < 0.6 for switch in options.Switch}
        monkeypatch.setattr(options, "_chosen", switches)
        before = str(program.graph)
        try:
            optimised = optimize(program.graph)
            assert str(program.graph) == before
            assert_well_formed(optimised)
            for _ in range(4):
                arguments = program.arguments()
                outcomes = program.run(optimised, arguments), program.run(program.graph, arguments)
                assert_same(*outcomes, tolerance_for(program.graph))
        except Exception as error:
            error.add_note(f"seed {seed}, {switches}\n{before}\n{optimize(program.graph)}")
            raise
