"""The optimisers, with the arguments and the arithmetic of Keras 3."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from autograph.api.conversion import converted
from autograph.api.elementwise import clip_by_value, sqrt
from autograph.api.norms import clip_by_global_norm, clip_by_norm
from autograph.runtime import dtypes, shapes
from autograph.runtime.errors import ShapeError
from autograph.runtime.pickling import pickled_as
from autograph.tracing import arithmetic, arrays, context
from autograph.tracing.errors import no_value
from autograph.tracing.indexed_slices import IndexedSlices
from autograph.tracing.operands import as_tensor
from autograph.tracing.staging.alternatives import OneOf, is_not_none, optional, possible, unless_none
from autograph.tracing.staging.branches import branch
from autograph.tracing.staging.failures import check
from autograph.tracing.staging.path_conditions import any_of
from autograph.tracing.tensor import Tensor
from autograph.tracing.variable import Variable


@pickled_as("_Slots")
class _Slots:
    """The Variables that an optimiser keeps for each of those that it trains.

    They are made at once, even in a trace, and snapshots do not look in here. So no branch or loop ever undoes them.
    """

    def __init__(self) -> None:
        self.trained: list[Variable] = []
        self.tables: list[dict[str, Variable]] = []  # For each trained Variable, its slots by their Keras names.
        self._positions: dict[Any, int] = {}

    def of(self, variable: Variable, kinds: Iterable[str]) -> dict[str, Variable]:
        position = self._positions.setdefault(variable._cell, len(self.trained))
        if position == len(self.trained):
            self.trained.append(variable)
            self.tables.append({})
        table = self.tables[position]
        for kind in kinds:
            if kind not in table:
                with context.running(None):
                    name = f"{variable._cell.name}_{kind}"
                    # Reading the Variable may let a waiting checkpoint make this very slot.
                    table.setdefault(kind, Variable(arrays.zeros_like(variable), trainable=False, name=name))
        return table

    def __getstate__(self) -> Any:
        return self.trained, self.tables

    def __setstate__(self, state: Any) -> None:
        self.trained, self.tables = state
        self._positions = {variable._cell: position for position, variable in enumerate(self.trained)}


def _slot_list(kind: str) -> property:
    """The attribute under which Keras, and so a checkpoint, finds the slots of one kind."""
    doc = f"The {kind} of each Variable that has been trained."
    return property(lambda self: [table[kind] for table in self._slots.tables if kind in table], doc=doc)


class Optimizer:
    """What the optimisers share, for annotations and `isinstance`. Each takes these options by keyword.

    `learning_rate` is a number, a Variable, a schedule, or a function of no arguments. `weight_decay` shrinks each
    Variable by that times the rate. One of `clipnorm`, `clipvalue` and `global_clipnorm` may limit the gradients, which
    are first divided by `loss_scale_factor` and averaged over `gradient_accumulation_steps` calls. With `use_ema`, a
    moving average of each Variable replaces it every `ema_overwrite_frequency` steps and in `finalize_variable_values`.
    """

    _holds_places = True
    _trainable_variables = property(lambda self: self._slots.trained)
    _accumulated_gradients, _model_variables_moving_average = _slot_list("gradient_accumulator"), _slot_list("average")

    def __init__(
        self,
        learning_rate: Any,
        *,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        use_ema: bool = False,
        ema_momentum: float = 0.99,
        ema_overwrite_frequency: int | None = None,
        loss_scale_factor: float | None = None,
        gradient_accumulation_steps: int | None = None,
        name: str | None = None,
    ) -> None:
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Only one of clipnorm, clipvalue and global_clipnorm can be set.")
        if gradient_accumulation_steps and gradient_accumulation_steps < 2:
            raise ValueError(f"gradient_accumulation_steps must be 2 or more, not {gradient_accumulation_steps}.")
        if ema_overwrite_frequency and ema_overwrite_frequency < 1:
            raise ValueError(f"ema_overwrite_frequency must be 1 or more, not {ema_overwrite_frequency}.")
        self.name = name or type(self).__name__.lower()
        self.weight_decay, self.loss_scale_factor = weight_decay, loss_scale_factor
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self.use_ema, self.ema_overwrite_frequency = use_ema, ema_overwrite_frequency
        self.ema_momentum = _fraction(ema_momentum, "ema_momentum")
        self.gradient_accumulation_steps = gradient_accumulation_steps
        self._iterations = Variable(0, dtype=dtypes.int64, trainable=False, name="iteration")
        if not (callable(learning_rate) or isinstance(learning_rate, Variable)):
            learning_rate = Variable(arrays.cast(learning_rate, dtypes.float32), trainable=False, name="learning_rate")
        self._learning_rate = learning_rate
        self._slots = _Slots()

    @property
    def iterations(self) -> Any:
        """How many updates it has made: a Variable, or with gradient accumulation a tensor."""
        steps = self.gradient_accumulation_steps
        return self._iterations // steps if steps else self._iterations

    @property
    def learning_rate(self) -> Any:
        """The rate now. Setting it assigns to a Variable, so functions that use it are not traced again."""
        rate = self._learning_rate
        if isinstance(rate, Variable):
            return rate
        parameters = inspect.signature(rate).parameters.values()
        if context.is_tracing():
            rate = converted(rate)
        return rate(self._iterations) if any(each.default is each.empty for each in parameters) else rate()

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if callable(rate):
            self._learning_rate = rate
        elif isinstance(self._learning_rate, Variable):
            self._learning_rate.assign(arrays.cast(rate, self._learning_rate.dtype))
        else:
            raise TypeError("This optimiser's learning rate is a function, so it cannot be set to a number.")

    @property
    def variables(self) -> list[Variable]:
        """All of its state: the count of steps, the learning rate, and the slots of each Variable that it trains."""
        own = [x for x in (self._iterations, self._learning_rate) if isinstance(x, Variable)]
        return own + [slot for table in self._slots.tables for slot in table.values()]

    _variables = variables

    @property
    def built(self) -> bool:
        """Whether it has been given any Variables."""
        return bool(self._slots.trained)

    def build(self, var_list: Iterable[Variable]) -> None:
        """Make the slots for these Variables now. Otherwise each gets its own when it is first updated."""
        for variable in var_list:
            if not isinstance(variable, Variable):
                raise TypeError(f"An optimiser updates Variables, not {variable!r:.80}.")
            self._slots_of(variable)

    def apply(self, grads: Sequence[Any], trainable_variables: Iterable[Variable] | None = None) -> None:
        """Take one step. The Variables default to those that it was built with."""
        variables = list(self._slots.trained if trainable_variables is None else trainable_variables)
        if len(grads) != len(variables):
            raise ValueError(f"There are {len(grads)} gradients for {len(variables)} Variables.")
        self.apply_gradients(zip(grads, variables))

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Any, Variable]], name: str | None = None) -> Variable:
        """Take one step, from pairs of a gradient and its Variable. Those whose gradient is None are left alone."""
        pairs = _traced_pairs(grads_and_vars) if context.is_tracing() else list(grads_and_vars)
        self.build(variable for _, variable in pairs)
        variables = [variable for gradient, variable in pairs if gradient is not None]
        with context.changed(tapes=()):
            gradients = [unless_none(each, partial(self._checked, x)) for each, x in pairs if each is not None]
            if context.state.replica is not None:
                gradients = context.state.replica._sum_gradients(gradients, variables)
            if (has_any := any_of(map(is_not_none, gradients))) is not True:
                check(has_any, _no_gradients(variable for _, variable in pairs))
            (self._accumulate if self.gradient_accumulation_steps else self._step)(gradients, variables)
            if self.use_ema:
                self._average()
            for gradient, variable in zip(gradients, variables):
                if variable.constraint is not None:
                    branch(is_not_none(gradient), partial(_constrain, variable), lambda: None)
            return self._iterations.assign_add(1)

    def finalize_variable_values(self, var_list: Iterable[Variable]) -> None:
        """With `use_ema`, replace each Variable by its moving average."""
        for variable in var_list if self.use_ema else ():
            variable.assign(self._slots_of(variable)["average"])

    def _slot_kinds(self) -> list[str]:
        raise NotImplementedError

    def _update(self, gradient: Any, variable: Variable, rate: Tensor, slots: dict[str, Variable]) -> None:
        raise NotImplementedError

    def _slots_of(self, variable: Variable) -> dict[str, Variable]:
        shared = ["average"] * bool(self.use_ema) + ["gradient_accumulator"] * bool(self.gradient_accumulation_steps)
        return self._slots.of(variable, shared + self._slot_kinds())

    def _checked(self, variable: Variable, gradient: Any) -> Any:
        if isinstance(gradient, IndexedSlices):
            values = self._unscaled(arrays.cast(gradient.values, variable.dtype))
            return IndexedSlices(values, gradient.indices, arrays.shape(variable))
        gradient = arrays.cast(gradient, variable.dtype)
        if not shapes.compatible(gradient._shape, variable._shape):
            raise ShapeError(
                f"variable {variable.name!r} has shape {variable.shape}, but its gradient {gradient.shape}"
            )
        return self._unscaled(arrays.ensure_shape(gradient, variable.shape))

    def _unscaled(self, x: Tensor) -> Tensor:
        return x if self.loss_scale_factor is None else x / self.loss_scale_factor

    def _clipped(self, gradients: list[Any]) -> list[Any]:
        if not (self.clipnorm or self.clipvalue or self.global_clipnorm):
            return gradients
        dense = [unless_none(each, as_tensor) for each in gradients]  # The limits apply to the sums of repeated rows.
        if self.global_clipnorm:
            return clip_by_global_norm(dense, self.global_clipnorm)[0]
        if self.clipvalue:
            clip = partial(clip_by_value, clip_value_min=-self.clipvalue, clip_value_max=self.clipvalue)
        else:
            clip = partial(clip_by_norm, clip_norm=self.clipnorm)
        return [unless_none(gradient, clip) for gradient in dense]

    def _step(self, gradients: list[Any], variables: list[Variable]) -> None:
        shared_rate = as_tensor(self.learning_rate)

        def update(variable: Variable, gradient: Any) -> None:
            rate = arrays.cast(shared_rate, variable.dtype)
            if self.weight_decay is not None:
                variable.assign_sub(variable * self.weight_decay * rate)
            self._update(gradient, variable, rate, self._slots_of(variable))

        for gradient, variable in zip(self._clipped(gradients), variables):
            unless_none(gradient, partial(update, variable))

    def _accumulate(self, gradients: list[Any], variables: list[Variable]) -> None:
        steps = self.gradient_accumulation_steps
        totals = [self._slots_of(variable)["gradient_accumulator"] for variable in variables]

        def add(total: Variable, gradient: Any) -> None:
            (total.scatter_add if isinstance(gradient, IndexedSlices) else total.assign_add)(gradient)

        def step() -> None:
            means = [optional(is_not_none(gradient), total / steps) for gradient, total in zip(gradients, totals)]
            self._step(means, variables)
            for total in self._accumulated_gradients:
                total.assign(arrays.zeros_like(total))

        for total, gradient in zip(totals, gradients):
            unless_none(gradient, partial(add, total))
        branch((self._iterations + 1) % steps == 0, step, lambda: None)

    def _average(self) -> None:
        for variable in self._slots.trained:
            average = self._slots_of(variable)["average"]
            kept = arrays.cast(self.iterations != 0, variable.dtype) * self.ema_momentum
            average.assign(kept * average + (1 - kept) * variable)
        if self.ema_overwrite_frequency:
            is_due = (self.iterations + 1) % self.ema_overwrite_frequency == 0
            branch(is_due, lambda: self.finalize_variable_values(self._slots.trained), lambda: None)


def _traced_pairs(pairs: Iterable[Any]) -> list[tuple[Any, Variable]]:
    """The pairs, with None for the gradient in the runs in which a filter such as `if g is not None` drops one."""
    from autograph.operators.comprehensions import groups_of

    def gradient_at(position: int, kept: Any) -> Any:
        return kept[position][0]

    found = []
    for group in groups_of(pairs):
        options = [option for _, option in possible(group)] if type(group) is OneOf else [group]
        for position, (_, variable) in enumerate(pair for option in options for pair in option or ()):
            if type(variable) is OneOf or sum(option is not None for option in options) > 1:
                raise no_value(variable, "choosing the Variable that an optimiser updates")
            found.append((unless_none(group, partial(gradient_at, position)), variable))
    return found


def _no_gradients(variables: Iterable[Variable]) -> ValueError:
    return ValueError(
        f"There is no gradient for any of the Variables {[variable.name for variable in variables]}.\n"
        "Fix: compute the loss from them inside `with tf.GradientTape()`, using tf ops."
    )


def _constrain(variable: Variable) -> None:
    assert variable.constraint is not None
    variable.assign(variable.constraint(variable._as_tensor()))


def _fraction(value: Any, name: str) -> Any:
    if isinstance(value, (int, float)) and not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}.")
    return value


class SGD(Optimizer):
    """Gradient descent. Without momentum, a gradient that is IndexedSlices costs only its rows."""

    momentums = _slot_list("momentum")

    def __init__(
        self, learning_rate: Any = 0.01, momentum: float = 0.0, nesterov: bool = False, **options: Any
    ) -> None:
        super().__init__(learning_rate, **options)
        self.momentum, self.nesterov = _fraction(momentum, "momentum"), nesterov

    def _slot_kinds(self) -> list[str]:
        return ["momentum"] * bool(self.momentum)

    def _update(self, gradient: Any, variable: Variable, rate: Tensor, slots: dict[str, Variable]) -> None:
        if self.momentum:
            step = as_tensor(gradient) * rate
            velocity = slots["momentum"] * self.momentum - step
            slots["momentum"].assign(velocity)
            variable.assign_add(velocity * self.momentum - step if self.nesterov else velocity)
        elif isinstance(gradient, IndexedSlices):
            variable.scatter_sub(IndexedSlices(gradient.values * rate, gradient.indices))
        else:
            variable.assign_sub(gradient * rate)


class Adam(Optimizer):
    """Steps by a moving mean of the gradient over the root of a moving mean of its square, both corrected for bias."""

    _momentums, _velocities, _velocity_hats = map(_slot_list, ("momentum", "velocity", "velocity_hat"))

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2 = _fraction(beta_1, "beta_1"), _fraction(beta_2, "beta_2")
        self.epsilon, self.amsgrad = epsilon, amsgrad

    def _slot_kinds(self) -> list[str]:
        return ["momentum", "velocity"] + ["velocity_hat"] * bool(self.amsgrad)

    def _update(self, gradient: Any, variable: Variable, rate: Tensor, slots: dict[str, Variable]) -> None:
        gradient, step = as_tensor(gradient), arrays.cast(self.iterations + 1, variable.dtype)
        size = rate * sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        mean = slots["momentum"].assign_add((gradient - slots["momentum"]) * (1 - self.beta_1))
        square = slots["velocity"].assign_add((gradient * gradient - slots["velocity"]) * (1 - self.beta_2))
        if self.amsgrad:
            square = slots["velocity_hat"].assign(arithmetic.maximum(slots["velocity_hat"], square))
        variable.assign_sub(mean * size / (sqrt(square) + self.epsilon))


class AdamW(Adam):
    """Adam, with `weight_decay` as its second argument and on by default."""

    def __init__(self, learning_rate: Any = 0.001, weight_decay: float = 0.004, *others: Any, **options: Any) -> None:
        super().__init__(learning_rate, *others, weight_decay=weight_decay, **options)


class RMSprop(Optimizer):
    """Steps by the gradient over the root of a moving mean of its square or, if `centered`, of its variance."""

    _velocities, _momentums, _average_gradients = map(_slot_list, ("velocity", "momentum", "average_gradient"))

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.rho, self.momentum = _fraction(rho, "rho"), _fraction(momentum, "momentum")
        self.epsilon, self.centered = epsilon, centered

    def _slot_kinds(self) -> list[str]:
        return ["velocity"] + ["momentum"] * bool(self.momentum) + ["average_gradient"] * bool(self.centered)

    def _update(self, gradient: Any, variable: Variable, rate: Tensor, slots: dict[str, Variable]) -> None:
        def moving(kind: str, sample: Tensor) -> Tensor:
            return slots[kind].assign(self.rho * slots[kind] + (1 - self.rho) * sample).read_value()

        gradient = as_tensor(gradient)
        spread = moving("velocity", gradient * gradient)
        if self.centered:
            mean = moving("average_gradient", gradient)
            spread -= mean * mean
        step = rate * gradient / sqrt(spread + self.epsilon)
        variable.assign_sub(
            slots["momentum"].assign(self.momentum * slots["momentum"] + step) if self.momentum else step
        )
