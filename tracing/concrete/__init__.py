"""ConcreteFunctions: one graph behind one fixed signature, and that graph as users inspect it."""
