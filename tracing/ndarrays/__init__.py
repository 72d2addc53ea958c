"""NumPy's mutable arrays inside a trace.

An array is a *view* of a *storage*, and a storage is a place that holds a tensor. A write puts an updated tensor in
that place, so branches and loops carry it like any other variable, and the graph stays pure. Read `views`, `storage`
and `array`; then `joining` and `staging.sharing`, for the names whose array a branch or a loop decides.
"""
