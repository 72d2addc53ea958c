"""The CPU back end: from a loop program to machine code, through LLVM.

Read `program` first, which writes the function `run`: the control flow and the scalars between kernels. Then `kernels`
and `launch`, which make each outermost `For` a function and call it on threads; `statements`, which vectorises loops;
and `native`, which makes the machine code a Python callable. `llvm/` builds and compiles IR, and `library/` is what the
machine code calls.
"""
