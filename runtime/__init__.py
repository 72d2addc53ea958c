"""Graphs in, arrays out. Private to `autograph`; knows nothing of Python source or tracing."""
