"""Differentiation in both modes. A derivative is made of ordinary ops, so it can be compiled and differentiated again.

Read `tape` first. A tape keeps the ops that ran on watched tensors as `steps` (`recording` eagerly, `history` in a
trace). A request for gradients (`queries`) picks the steps between sources and targets, and `backward` applies their
`rules` in reverse, summing `cotangents`.

`control` differentiates If and While, with `residuals` and `stacks` for the forward values that they need, and `calls`
a compiled function that is called under an eager tape. `aliases`, `sources` and `lists` make a graph's
gradients agree with eager mode's, where one tensor may have several names or an item may go unused.
`reach` finds where a batch's gradient would not agree with a loop's.

`recomputation` runs a block of a graph again where it would save its values, with `purity` to leave out its effects.
`forgetting` does that eagerly.

Forward mode works on the same steps. `tangents` derives each one's rule from the reverse rule. `forward` applies those
in a graph and `accumulation` eagerly, for the `accumulator`. `symbolic` has the functions that need no tape.
"""
