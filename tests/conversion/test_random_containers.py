"""Random changes to lists of lists and to dicts, through aliases too, give what Python gives or are refused.

AUTOGRAPH_CONTAINER_PROGRAMS sets how many are tried.
"""

import os
import random
import re
import runpy

from oracle import plain

import autograph as tf
from autograph.tracing.errors import STAGING_ERRORS

COUNT = int(os.environ.get("AUTOGRAPH_CONTAINER_PROGRAMS", "25"))
START = """
def subject(n, m):
    k, row, other = 0, [7, 8], [[9, 9]]
    rows = [[0, int(i)] for i in range(n + 1)]
    table = {"a": 1}
"""
CHANGES = [
    *["rows[I][J] = E", "rows[I][J] += 1", "rows[I].append(E)", "rows.append([E, 3])", "k = E", "rows[I] = [E, 4]"],
    *["for each in rows: each[J] = E", "rows[I][J], rows[I][J] = E, E", "if len(rows) > 1: rows.pop()"],
]
ALIASING = [
    *["row = rows[I]", "row[J] = E", "rows.append(row)", "rows.append(rows[I])", "other = rows[:]", "rows[I] = row"],
    *["other[0][J] = E", "rows = rows + other", "rows = rows[:2] * 2", "other = [rows[I]]", "rows += [[1, 2]] * 2"],
    *["rows.insert(0, [5, 6])", "rows.reverse()", "rows = [each for each in rows]", "row = [E, 1]", "k = row[0]"],
    *["near = rows[I]; rows[I][J] = E; k = near[J]", "near, far = rows[I], rows[I]; near[J] = E; k = far[J]"],
    *["near = rows[I]; near[J] = E; k = rows[I][J]", "far = rows.copy(); rows[I][J] = E; k = far[0][J]"],
]
KEYS = [
    *["table[K] = E", "table[K] = table.get(K, 0) + 1", "table.pop(K, 0)", "table.setdefault(K, E)"],
    *["table = {K: 5, **table}", "table |= {K: 6}", "table.update(c=3, b=4)", "table = table.copy()"],
    *["for value in table.values(): k = (k * 3 + value) % 50", "table = {**table, K: 2}"],
]
PARTS = {
    "I": ["0", "-1", "m % len(rows)", "k % len(rows)"],
    "J": ["0", "1", "m % 2"],
    "E": ["k + 1", "int(m)", "rows[0][1] + 2", "rows[-1][0] + 1"],
    "K": ["'a'", "'b'", "'c'", "'d'"],
}
HEADERS = ["if m > 1:", "if k % 2:", "for _ in range(m):", "for _ in range(n):"]


def block(rng, statements, depth):
    lines = []
    for _ in range(rng.randint(1, 4 - depth)):
        if depth < 2 and rng.random() < 0.4:
            lines += [rng.choice(HEADERS), *block(rng, statements, depth + 1)]
        else:
            lines.append(re.sub(r"\b[IJEK]\b", lambda part: rng.choice(PARTS[part[0]]), rng.choice(statements)))
    return [f"    {line}" for line in lines]


def test_random_programs_agree_with_python(tmp_path):
    refused = 0
    for seed in range(COUNT):
        rng = random.Random(seed)
        statements = [CHANGES, KEYS, CHANGES + ALIASING][seed % 3]
        result = rng.choice(["rows, k, table", "rows, row, other, k, table"])
        source = START + "\n".join([*block(rng, statements, 0), f"    return {result}\n"])
        (path := tmp_path / f"program_{seed}.py").write_text(source)
        subject = runpy.run_path(str(path))["subject"]
        staged = tf.function(subject)
        try:
            for arguments in [[tf.constant(n), tf.constant(m)] for n, m in [(0, 0), (2, 3), (1, 2), (2, 1)]]:
                assert repr(plain(staged(*arguments))) == repr(plain(subject(*arguments))), source
        except STAGING_ERRORS:
            refused += seed % 3 != 2
    assert refused <= 0.1 * COUNT
