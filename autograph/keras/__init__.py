"""Of Keras, only the optimisers are offered."""

import typing as _typing

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish

if _typing.TYPE_CHECKING:
    from autograph.keras import optimizers

__all__ = ["optimizers"]

_publish(__name__)
