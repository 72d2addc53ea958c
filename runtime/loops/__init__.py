"""The loop language: the IR between graphs and machine code, and all that a back end has to know.

Read `scalar` (expressions), `memory` (buffers and arrays) and `statements` (loops, and the Program), in that order.
`costs` and `lanes` are the cost models that passes and back ends share, and `text` prints a program.
"""
