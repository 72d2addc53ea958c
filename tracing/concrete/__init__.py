"""ConcreteFunctions: one graph behind one fixed signature, and that graph as users inspect it.

Read `function` first, then `state`. `operations`, `graph_def` and `picture` show the graph as
TensorFlow's operations, as a GraphDef and as Graphviz DOT.
"""
