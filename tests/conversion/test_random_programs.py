"""Random programs do the same as plain Python, on the interpreter and as machine code; and the faults that they found.

AUTOGRAPH_RANDOM_PROGRAMS sets how many are tried.
"""

import os
import textwrap

import pytest
from program_writer import PROLOGUE, program_for
from random_programs import calls_a_library, check
from shrinking import shrunk

COUNT = int(os.environ.get("AUTOGRAPH_RANDOM_PROGRAMS", "60"))


def test_random_programs_agree_with_python_and_few_fall_back():
    causes = {}
    for seed in range(COUNT):
        source = program_for(seed)
        try:
            cause = check(source)
        except Exception as error:
            error.add_note(f"To cut it down: python tests/conversion/random_programs.py {seed} {seed + 1}\n{source}")
            raise
        if not calls_a_library(source):
            causes[seed] = cause
    fell_back = {seed: cause for seed, cause in causes.items() if cause}
    assert len(fell_back) < 0.02 * len(causes), fell_back


def test_shrinking_keeps_only_what_is_needed():
    source = program("""
        for x in xs:
            if a > 1:
                y = 1 + ys.pop()
            z = 2""")
    assert shrunk(source, lambda text: "pop" in text).splitlines()[2:] == ["    y = ys.pop()"]


FOUND = {
    "returned dict may lack a key": """
        if a > 1: d['t'] = 1
        return d""",
    "state changed by the test of an elif": """
        if a > 3: pass
        elif any(e > cell.add(0) for e in xs): x += 1
        return x, cell.n""",
    "certain exception that shows a tensor": """
        raise ValueError(f"bad {a}")""",
    "list that grew before the loop that changes it": """
        for x in range(a):
            for y in range(b):
                ys.insert(0, p)
        return ys""",
    "variable that is dead on a side which does not mention it": """
        if a < b: z = a
        elif all(e != b for e in ys): k += 1
        else: return 0
        return z""",
    "variable that only the test of a while reads": """
        x = a
        while x < 3 and k < 4:
            k += 1
            if b == 0: x += 1
        return k""",
    "both sides raise, with tensors that they made": """
        if b > 0:
            if a > 1: raise KeyError
            raise ValueError(f"bad {a + 1}")
        return x""",
    "variable that a swallowed failure leaves unbound": """
        with contextlib.suppress(Exception): w = xs[a + b]
        y = w
        return 1""",
    "variable that is unbound when a comprehension reads it": """
        if a > 1: w = 1
        if b > 4: return sum(w for _ in range(2))
        return [w for _ in range(2)]""",
    "constant index past an unknown length, which is no ValueError": """
        try: x = xs[:b][3]
        except ValueError: return 1
        return x""",
    "global that a generator changes after a tensor may have stopped it": """
        return all(e != box.add(G) for e in ys)""",
}


def program(body, p=0):
    return f"@decorate\ndef program(a, b, xs, p={p}):\n" + textwrap.indent(
        PROLOGUE + textwrap.dedent(body) + "\n", "    "
    )


@pytest.mark.parametrize("name", FOUND)
def test_fault_stays_fixed(name):
    assert check(program(FOUND[name], p=len(name) % 3)) is None


def test_list_held_only_by_a_call_in_progress_is_not_changed_unseen():
    body = """
        def shorten():
            nonlocal ys
            if a > 1: ys = ys[:1]
            return 5
        ys.insert(0, shorten())
        return ys"""
    assert "is changed after a tensor" in check(program(body))
