"""The CPU back end: from a loop program to machine code, through LLVM.

Read `backend` first, which lists the passes; then `program`, which writes the function `run`: the control flow and the
scalars between kernels. `kernels` and `launch` make each outermost `For` a function and call it on threads,
`statements` vectorises loops, and `native` makes the machine code a Python callable. `llvm/` builds and compiles IR,
and `library/` is what the machine code calls.
"""
