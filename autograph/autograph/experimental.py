"""Options for conversion."""

from autograph.api.conversion import Feature, do_not_convert, set_loop_options
from autograph.api.namespaces import publish as _publish

__all__ = ["Feature", "do_not_convert", "set_loop_options"]

_publish(__name__)
