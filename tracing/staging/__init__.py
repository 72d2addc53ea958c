"""Putting branches and loops into the graph, with all the Python state that they change.

A snapshot (`tracing.places`) shows which places a traced block changed. `abstract_values` says how the values that meet
at a place are carried as tensors. `branches` and `loops` build If and While nodes from the two.
"""
