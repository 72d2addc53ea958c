"""LLVM behind a small interface: a builder of IR as text, the target's description, the JIT and its cache on disk.

Read `builder` first, which starts with an example; then `values`, and `jit`.
"""
