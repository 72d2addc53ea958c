"""The primitives. Whatever can be composed of them at no cost is a plain function in `autograph.api` instead.

Read `primitive` first, for what defines an op, and then `elementwise`, where most ops take one line. Each other file
has one family of ops, but for `partial`, which works out for type rules what is known of a tensor's elements.
"""

from autograph.runtime.ops.arguments import *
from autograph.runtime.ops.control import *
from autograph.runtime.ops.effects import *
from autograph.runtime.ops.elementwise import *
from autograph.runtime.ops.failures import *
from autograph.runtime.ops.indexing import *
from autograph.runtime.ops.linalg import *
from autograph.runtime.ops.ordering import *
from autograph.runtime.ops.primitive import BY_SAVED_NAME as BY_SAVED_NAME
from autograph.runtime.ops.primitive import REGISTRY as REGISTRY
from autograph.runtime.ops.primitive import Primitive as Primitive
from autograph.runtime.ops.reductions import *
from autograph.runtime.ops.signals import *
from autograph.runtime.ops.structure import *
