"""The allow-list: the library calls that are known well enough to be made while a function is traced.

Nothing here needs to be complete. A call that is not listed is left to the run, or makes the function fall back.
"""

from __future__ import annotations

import collections
import enum
import functools
import gc
import inspect
import operator
import types
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograph.tracing.places import is_library
from autograph.tracing.places.foreign import is_foreign
from autograph.tracing.places.ownership import OUR_PACKAGE, is_our_class, is_pure_module, original_code


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# A name is that of a module, a class or a function. `package:name` is any function or method so named in a package.
# These are the pure parts of other packages than those of `ownership.is_pure_module`.
_PURE = _names("""
    argparse.Namespace array ast.literal_eval blake2 calendar.isleap calendar.monthrange configparser hashlib
    importlib.import_module importlib.util.find_spec io.BytesIO io.StringIO md5 os.cpu_count os.fsdecode os.fsencode
    pathlib.Path pathlib.PosixPath pathlib.PurePath pathlib.PurePathBase pathlib.PurePosixPath pathlib.PureWindowsPath
    posix.cpu_count posix.fspath posixpath.basename posixpath.dirname posixpath.isabs posixpath.join posixpath.normpath
    posixpath.split posixpath.splitext pprint.pformat sha1 sha2 sha256 sha3 sha512 sys.exc_info sys.exception sys.exit
    sys.getrecursionlimit sys.getsizeof sys.intern urllib.parse weakref.CallableProxyType weakref.ReferenceType
    weakref.WeakMethod weakref.proxy zlib.adler32 zlib.compress zlib.crc32 zlib.decompress
""")
_SEEDED = _names("""
    numpy:Generator numpy:MT19937 numpy:PCG64 numpy:PCG64DXSM numpy:Philox numpy:RandomState numpy:SFC64
    numpy:SeedSequence numpy:default_rng random.Random
""")
_GENERATORS = _names("random.Random numpy.random")

# The parts of pure packages that look at the world, or act on it.
_IMPURE = _names("""
    autograph.export.checkpoints.Checkpoint.read autograph.export.checkpoints.Checkpoint.restore
    autograph.export.checkpoints.Checkpoint.save autograph.export.checkpoints.Checkpoint.write autograph.export.manager
    autograph:CheckpointManager autograph:latest_checkpoint builtins.input configparser:read configparser:read_file
    configparser:write datetime:now datetime:today datetime:utcnow inspect:getsource inspect:getsourcelines json.dump
    json.load numpy.matlib numpy:dump numpy:fromfile numpy:fromregex numpy:genfromtxt numpy:info numpy:load
    numpy:loadtxt numpy:memmap numpy:open_memmap numpy:save numpy:savetxt numpy:savez numpy:savez_compressed numpy:seed
    numpy:show_config numpy:tofile random.SystemRandom random:seed scipy:load_npz scipy:rvs scipy:sample scipy:save_npz
    statistics:samples
""")
# They set what known calls read, or look at the frames around them. A host call would be too late for either.
_SETTINGS = _names("""
    bdb builtins.breakpoint builtins.eval builtins.exec contextlib:chdir contextlib:redirect_stderr
    contextlib:redirect_stdout decimal:getcontext decimal:localcontext decimal:setcontext frozen_importlib importlib
    inspect:currentframe inspect:stack locale numpy.ndarray.resize numpy.ndarray.setflags numpy:printoptions
    numpy:set_printoptions numpy:setbufsize numpy:seterr numpy:seterrcall pdb runpy scipy:errstate scipy:seterr sys
    unittest warnings
""")
# Their answers come from a library's private state, so the guards ask again.
_LOOKUPS = _names("""
    builtins:__subclasses__ contextvars.ContextVar.get functools:dispatch logging:getEffectiveLevel logging:getLevelName
    logging:getLogger logging:isEnabledFor numpy:get_printoptions numpy:geterr os.getenv posixpath.expanduser
    posixpath.expandvars
""")
_ENVIRONMENT_LOOKUPS = _names("get __contains__ __getitem__")

_MESSAGES = _names("""
    logging:critical logging:debug logging:error logging:exception logging:info logging:log logging:warn logging:warning
    warnings.warn
""")
_GIVE_NONE = _MESSAGES | _names("""
    io:flush io:writelines json.dump multiprocessing:put multiprocessing:put_nowait numpy:save numpy:savetxt numpy:savez
    numpy:savez_compressed pickle.dump pprint.pp pprint.pprint queue:put queue:put_nowait time.sleep
""")
_KEEPING = _names("queue:put queue:put_nowait")
# They neither change their arguments nor call them.
_READ_ONLY = _GIVE_NONE | _names("""
    PIL.Image.fromarray autograph csv io:write matplotlib scipy:save_npz scipy:savemat sqlite3:execute
    sqlite3:executemany subprocess tqdm
""")
_EXHAUSTING = _names("csv:writerow csv:writerows io:writelines sqlite3:executemany")
_SYNCHRONISING = _names("concurrent fcntl multiprocessing queue thread threading")
_NEVER_SWALLOWING = _names("io multiprocessing pathlib sqlite3 tempfile thread threading tqdm")

# They look at no more than what kind of thing an argument is, or only keep it.
_SHALLOW = _names("""
    builtins.bool builtins.callable builtins.getattr builtins.hasattr builtins.hash builtins.id builtins.isinstance
    builtins.issubclass builtins.type builtins:add builtins:append builtins:discard builtins:get builtins:index
    builtins:insert builtins:pop builtins:remove builtins:setdefault collections:append collections:appendleft
    functools.update_wrapper functools.wraps inspect types.SimpleNamespace typing
""")
# Of the built-ins, only these look up keys that a mapping may lack. Elsewhere, all may but the second list.
_FILLING = _names("builtins:__mod__ builtins:format builtins:format_map builtins:translate")
_NEVER_FILLING = _names("builtins collections.Counter collections.OrderedDict collections.defaultdict copy json pprint")
_SEEDS = ("rng", "seed", "random_state")


class Origin(NamedTuple):
    """Where a callable is defined. A private module, such as `_io` or `pathlib._local`, counts as its public one."""

    module: str
    qualname: str

    @classmethod
    def of(cls, callee: Any) -> Origin:
        module, qualname = _defined_at(callee)
        return cls(".".join(part for part in str(module).lstrip("_").split(".") if part != "_local"), qualname)

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    @property
    def name(self) -> str:
        return self.qualname.rpartition(".")[2]

    def is_in(self, names: frozenset[str]) -> bool:
        """Whether a list has this name, or a module that holds it. A class stands for its methods, bar `pathlib`'s."""
        return _is_in(self, names)

    def __str__(self) -> str:
        package = {"posix": "os", "posixpath": "os.path", "genericpath": "os.path"}.get(self.package, self.package)
        package = "numpy.random" if self.module.startswith("numpy.random") else package
        return self.name if package == "builtins" else f"{package}.{self.name}"


@functools.lru_cache(maxsize=1 << 14)
def _is_in(origin: Origin, names: frozenset[str]) -> bool:
    parts = f"{origin.module}.{origin.qualname}".split(".")
    around = {".".join(parts[:end]) for end in range(1, len(parts))} - {"pathlib.Path", "pathlib.PosixPath"}
    return not names.isdisjoint([".".join(parts), f"{origin.package}:{origin.name}", *around])


def _defined_at(callee: Any) -> tuple[str, str]:
    kind = type(callee)
    if kind is types.MethodType:
        return _defined_at(callee.__func__)
    if kind is types.FunctionType:  # `functools.wraps` gives a wrapper the names of what it wraps.
        return callee.__globals__.get("__name__", ""), original_code(callee).co_qualname
    if isinstance(callee, type):
        base = next((base for base in callee.__mro__ if is_library(base) and _constructs(base)), object)
        base = callee if is_library(callee) else base
        return base.__module__, base.__qualname__
    if kind is functools._lru_cache_wrapper:
        return _defined_at(callee.__wrapped__ if is_library(callee.__wrapped__) else kind)
    if kind in weakref.ProxyTypes or is_our_class(kind):
        return kind.__module__, f"{kind.__qualname__}.__call__"
    owner, name = getattr(callee, "__self__", None), getattr(callee, "__name__", None)
    if kind in (types.BuiltinMethodType, types.MethodWrapperType) and not isinstance(owner, types.ModuleType | None):
        classes = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
        base = next((base for base in classes if name in vars(base) and is_library(base)), type(owner))
        return base.__module__, f"{base.__qualname__}.{name}"
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return callee.__objclass__.__module__, callee.__qualname__
    if is_library(kind) and isinstance(name, str) and (hasattr(kind, "__get__") or kind is types.BuiltinFunctionType):
        return getattr(callee, "__module__", None) or kind.__module__, getattr(callee, "__qualname__", name)
    base = next((base for base in kind.__mro__ if "__call__" in vars(base)), kind)
    return base.__module__, f"{base.__qualname__}.__call__"


def _constructs(cls: type) -> bool:
    return "__init__" in vars(cls) or "__new__" in vars(cls)


def is_pure(callee: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] = {}) -> bool:
    """Whether a library's callable reads and changes nothing but what it is given."""
    if isinstance(callee, type) and issubclass(callee, (BaseException, enum.Enum)):
        return True
    origin = Origin.of(callee)
    if origin.is_in(_SEEDED) and "." not in origin.qualname:
        return any(value is not None for value in (*args, *kwargs.values()))
    if origin.is_in(_IMPURE) or origin.is_in(_LOOKUPS) or type(callee) is operator.methodcaller:
        return False
    if any(is_library(each) and not is_pure_callback(each) for each in wrapped_by(callee)):
        return False
    if origin.is_in(_PURE) or origin.package == OUR_PACKAGE:
        return True
    if origin.package == "scipy" and origin.name != "__call__" and _draws_without_a_seed(callee, kwargs):
        return False
    return is_pure_module(origin.module) and not origin.is_in(_SETTINGS)


def is_pure_callback(callback: Any) -> bool:
    """Whether a library may call this where no one sees it. It must not be the method of an object that it changes."""
    owner = getattr(callback, "__self__", None)
    return is_pure(callback) and not (is_foreign(owner) or isinstance(owner, Iterator))


def wrapped_by(callee: Any) -> list[Any]:
    """The functions that a library's callable holds, and will call."""
    if type(callee) is functools.partial:
        return [callee.func, *filter(callable, (*callee.args, *callee.keywords.values()))]
    if type(callee) is np.vectorize:
        return [callee.pyfunc]
    if type(callee) is np.ufunc:  # One from `frompyfunc`.
        return list(filter(callable, gc.get_referents(callee)))
    owner: Any = getattr(callee, "__self__", None)
    is_filling = isinstance(owner, collections.defaultdict) and callee.__name__ in ("__getitem__", "__missing__")
    return [owner.default_factory] if is_filling and owner.default_factory else []


def _draws_without_a_seed(callee: Any, kwargs: Mapping[str, Any]) -> bool:
    try:
        parameters = inspect.signature(callee).parameters
    except (TypeError, ValueError):
        return False
    return any(name in parameters for name in _SEEDS) and all(kwargs.get(name) is None for name in _SEEDS)


def is_draw(callee: Any) -> bool:
    """Whether a method is a random generator's. It is pure, if the generator was seeded in this trace."""
    return (origin := Origin.of(callee)).is_in(_GENERATORS) and not origin.is_in(_IMPURE)


def library_read_by(origin: Origin, receiver: Any) -> str | None:
    """If a call only reads a setting, so that a guard can make it again: the library in which that may be changed."""
    if type(receiver).__name__ == "_Environ":
        return "os" if origin.name in _ENVIRONMENT_LOOKUPS else None
    if not origin.is_in(_LOOKUPS):
        return None
    return "" if origin.name == "getLogger" else origin.package.replace("posixpath", "os")


def is_setting(origin: Origin) -> bool:
    """Whether a call would come too late if it were left to the run."""
    return origin.is_in(_SETTINGS) and not origin.is_in(_MESSAGES)


def is_message(origin: Origin) -> bool:
    """Whether a call only logs or warns, so that no result depends on it."""
    return origin.is_in(_MESSAGES)


def gives_none(origin: Origin) -> bool:
    return origin.is_in(_GIVE_NONE)


def is_read_only(origin: Origin) -> bool:
    """Whether a call leaves its arguments as they are, so that it may be given copies of the user's containers."""
    return origin.is_in(_READ_ONLY)


def keeps_its_arguments(origin: Origin) -> bool:
    """Whether a call hands on the very objects that it is given, so that a copy will not do."""
    return origin.is_in(_KEEPING)


def exhausts_its_arguments(origin: Origin) -> bool:
    """Whether a call takes every item of an iterable that it is given, so that a list of them will do."""
    return origin.is_in(_EXHAUSTING)


def synchronises(origin: Origin) -> bool:
    """Whether a call tells another thread or process that it may go on. A queue is given all that its reader needs."""
    return origin.is_in(_SYNCHRONISING) and not origin.is_in(_GIVE_NONE)


def never_swallows(origin: Origin) -> bool:
    """Whether an `__exit__` lets every exception through."""
    return origin.is_in(_NEVER_SWALLOWING)


def is_shallow(origin: Origin) -> bool:
    """Whether a call neither reads the state of its arguments nor calls them."""
    return origin.is_in(_SHALLOW)


def may_fill(origin: Origin) -> bool:
    """Whether a call may make a defaultdict that it is given call its factory."""
    return origin.is_in(_FILLING) or not origin.is_in(_NEVER_FILLING)
