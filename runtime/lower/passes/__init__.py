"""Passes over a loop program. Each has a `run(program)` that gives the program's new body.

Each back end lists those that it wants, in order, and `split_complex` runs before them all. Read `dce` first, for the
shape of a pass; then `fuse` and `parallelise`, which matter most. The files with no `run`, such as `motion` and
`counted_loops`, are not passes, but analyses and rewrites that passes use.
"""
