"""What compiled programs call at run time, written with the IR builder so that no C compiler is needed.

Read `bridge` first, which is how Python enters a program and how the program calls back. `memory`, `threads`, `maths`
and `matmul` can each be read alone.
"""
