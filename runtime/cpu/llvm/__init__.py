"""LLVM behind a small interface: a builder of IR as text, the target's description, the JIT and its cache on disk."""
