"""Batching: turning the graph of one item into that of many, with the items along a new first axis.

`rules` has a rule for each family of ops. `plan` finds which values differ between items, and which nodes are better
left to a loop. `transform` follows the plan, through branches and loops. `streams` gives each item its random numbers.
"""
