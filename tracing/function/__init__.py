"""The polymorphic function: it traces a Python function once for each kind of call, and runs the graph from then on."""
