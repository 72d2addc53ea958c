"""Every conformance program gives its recorded answers when its functions are saved and loaded first."""

import pytest
import travel


@pytest.mark.parametrize("name", travel.PROGRAMS)
def test_program_after_a_save_and_a_load(name, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_BACKEND", "interpreter")  # The graphs are the same, and so is their machine code.
    assert travel.judge(name, travel.through_saved_model(tmp_path)) == ("ok", "")
