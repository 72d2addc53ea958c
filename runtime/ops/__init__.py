"""The primitives. Whatever can be composed of them at no cost is a plain function in `autograph.api` instead."""

from autograph.runtime.ops.control import *
from autograph.runtime.ops.effects import *
from autograph.runtime.ops.elementwise import *
from autograph.runtime.ops.failures import *
from autograph.runtime.ops.indexing import *
from autograph.runtime.ops.linalg import *
from autograph.runtime.ops.ordering import *
from autograph.runtime.ops.primitive import REGISTRY as REGISTRY
from autograph.runtime.ops.primitive import Primitive as Primitive
from autograph.runtime.ops.reductions import *
from autograph.runtime.ops.structure import *
