"""The errors that ops raise, and those for Python that cannot be staged."""

# fmt: off
# isort: off
from autograph.api.namespaces import publish as _publish
from autograph.runtime.errors import (
    CancelledError, DataLossError, InvalidArgumentError, NotFoundError, OpError, OutOfRangeError,
    ResourceExhaustedError, UnavailableError,
)
from autograph.tracing.errors import (
    BranchError, FallbackWarning, LoopVariableError, MutationError, SourceError, StagingError, UnstageableError,
)
from autograph.tracing.errors import SymbolicValueError, SymbolicValueError as OperatorNotAllowedInGraphError

__all__ = [
    "BranchError", "CancelledError", "DataLossError", "FallbackWarning", "InvalidArgumentError", "LoopVariableError",
    "MutationError", "NotFoundError", "OpError", "OperatorNotAllowedInGraphError", "OutOfRangeError",
    "ResourceExhaustedError", "SourceError", "StagingError", "SymbolicValueError", "UnavailableError",
    "UnstageableError",
]

_publish(__name__)
