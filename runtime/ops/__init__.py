"""The primitives. Whatever can be composed of them at no cost is a plain function in `autograph.api` instead."""

from runtime.ops.control import *
from runtime.ops.effects import *
from runtime.ops.elementwise import *
from runtime.ops.failures import *
from runtime.ops.indexing import *
from runtime.ops.linalg import *
from runtime.ops.ordering import *
from runtime.ops.primitive import REGISTRY as REGISTRY
from runtime.ops.primitive import Primitive as Primitive
from runtime.ops.reductions import *
from runtime.ops.structure import *
