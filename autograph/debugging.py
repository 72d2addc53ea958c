"""Assertions that are checked as a graph runs."""

# fmt: off
# isort: off
from autograph.api.debugging import (
    Assert, assert_all_finite, assert_equal, assert_greater, assert_greater_equal, assert_less, assert_less_equal,
    assert_near, assert_negative, assert_non_negative, assert_non_positive, assert_none_equal, assert_positive,
    assert_rank, assert_rank_at_least, assert_type, check_numerics, disable_check_numerics, enable_check_numerics,
)
from autograph.api.devices import get_log_device_placement, set_log_device_placement
from autograph.api.namespaces import publish as _publish

__all__ = [
    "Assert", "assert_all_finite", "assert_equal", "assert_greater", "assert_greater_equal", "assert_less",
    "assert_less_equal", "assert_near", "assert_negative", "assert_non_negative", "assert_non_positive",
    "assert_none_equal", "assert_positive", "assert_rank", "assert_rank_at_least", "assert_type", "check_numerics",
    "disable_check_numerics", "enable_check_numerics", "get_log_device_placement", "set_log_device_placement",
]

_publish(__name__)
