"""From a function to all that decides its results: its code, and the values that the code reads."""

import argparse
import dataclasses
import functools
import inspect
import operator
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from recordio.pipeline.identity.bytecode import PYTHON, Usage, usage_of
from recordio.pipeline.identity.libraries import is_library, is_ours
from recordio.pipeline.identity.values import CHANGEABLE, Composed, Digested, digested

Identity = dict[str, str]

# Past these, a function's further values are left out.
MOST_ENTRIES = 20_000
MOST_OBJECTS_IN_A_CONTAINER = 1000
MOST_DEPTH = 24

_ARROW = " > "
_ABSENT = object()
# Python calls these without naming them.
_IMPLICIT = ("call", "contains", "getattr", "getitem", "iter", "len", "next")
_IMPLICIT_ATTRIBUTES = frozenset(f".__{name}__" for name in _IMPLICIT)
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)
_NAMED = (
    type,
    FunctionType,
    BuiltinFunctionType,
    MethodDescriptorType,
    MethodWrapperType,
    np.ufunc,
)


def identity_of(parts: Mapping[str, Any], movable: Container[str] = ()) -> Identity:
    """The identity of named functions and values. In `movable` ones, a path is its last name."""
    return _ValueSurvey().run(
        (_Origin(name, name not in movable), part) for name, part in parts.items()
    )


def differences(saved: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The names of what is known to differ."""
    return [name for name, digest in now.items() if saved.get(name, digest) != digest]


class _Origin(NamedTuple):
    """Where a value was found."""

    name: str
    whole_paths: bool
    depth: int = 0
    through: tuple[tuple[str, bool], ...] = ()
    """The globals and attributes that lead to it, and whether each holds a container."""

    def then(self, name: str) -> "_Origin":
        return self._replace(name=self.name + _ARROW + name, depth=self.depth + 1)

    def variable(self, name: str, value: Any) -> "_Origin":
        through = *self.through, (name, issubclass(type(value), CHANGEABLE))
        return self.then(name.removeprefix("."))._replace(through=through)


class _ValueSurvey:
    """Goes breadth first from some values.

    Of a user's object, class or module, only the attributes that the surveyed code names are
    followed. So a method isn't changed by an option of its object that it never reads.
    """

    def __init__(self) -> None:
        self._digests: dict[tuple[int, bool], tuple[Any, Digested]] = {}
        """Each with its value, whose id must not pass to another."""
        self._waiting: deque[tuple[_Origin, Any]] = deque()
        self._entries: list[tuple[_Origin, str]] = []
        self._seen: dict[int, Any] = {}
        self._holders: list[tuple[_Origin, Any, set[str]]] = []
        """Objects with attributes, and the attributes that were looked up in each so far."""
        self._attributes = set(_IMPLICIT_ATTRIBUTES)
        self._assigned: set[str] = set()
        self._filled: set[str] = set()

    def run(self, parts: Iterable[tuple[_Origin, Any]]) -> Identity:
        self._waiting += parts
        while self._waiting and len(self._entries) < MOST_ENTRIES:
            self._visit(*self._waiting.popleft())
            if not self._waiting:
                self._follow_attributes()
        return {place.name: digest for place, digest in self._entries if not self._changes(place)}

    def _changes(self, place: _Origin) -> bool:
        """A counter or a memo differs from run to run, though the program is the same."""
        return any(
            name in self._assigned or (is_container and name in self._filled)
            for name, is_container in place.through
        )

    def _note(self, place: _Origin, value: Any) -> list[Any]:
        key = id(value), place.whole_paths
        if key not in self._digests:
            self._digests[key] = value, digested(value, place.whole_paths)
        digest, others = self._digests[key][1]
        self._entries.append((place, digest))
        return others

    def _visit(self, place: _Origin, value: Any) -> None:
        others = self._note(place, value)
        if place.depth >= MOST_DEPTH:
            return
        if others and others[0] is value:
            self._entries.pop()
            self._note(place, _name_of(value))
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._open(place, value)
        else:
            for number, other in enumerate(others[:MOST_OBJECTS_IN_A_CONTAINER]):
                self._waiting.append((place.then(f"object {number}"), other))

    def _add(self, place: _Origin, parts: Iterable[tuple[str, Any]]) -> None:
        self._waiting += ((place.then(name), part) for name, part in parts)

    def _open(self, place: _Origin, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, Composed):
            self._add(place, value._parts().items())
        elif is_ours(kind.__module__):
            return
        elif kind is FunctionType:
            self._open_function(place, value)
        elif issubclass(kind, functools.partial | functools.partialmethod):
            self._open_partial(place, value)
        elif kind is MethodType:
            self._add(place, [("method", value.__func__), ("self", value.__self__)])
        elif issubclass(kind, BuiltinFunctionType | MethodWrapperType):
            self._add(place, [("self", value.__self__)])
        elif kind in _GETTERS:
            self._add(place, [("arguments", value.__reduce__())])
        elif kind in (staticmethod, classmethod):
            self._add(place, [("method", value.__func__)])
        elif kind is property:
            self._add(place, [("method", value.fget)])
        elif kind is functools.cached_property:
            self._add(place, [("method", value.func)])
        else:
            self._open_object(place, value)

    def _open_function(self, place: _Origin, function: FunctionType) -> None:
        code = function.__code__
        if is_ours(function.__globals__.get("__name__")):
            return
        usage = usage_of(code)
        defaults = reversed(function.__defaults__ or ())
        own = dict(zip(reversed(_parameters(function)), defaults, strict=False))
        own |= function.__kwdefaults__ or {}
        if is_library(code):
            # An upgrade may change a library's code and defaults and leave its results alone.
            own = {}
        else:
            self._note(place.then(f"code ({PYTHON})"), ascii(usage.instructions))
            self._attributes |= usage.attributes
            for names, found in ((self._assigned, usage.assigned), (self._filled, usage.filled)):
                names |= {name for name in found if name in usage.globals or name[0] == "."}
            for name in sorted(usage.globals & function.__globals__.keys()):
                if not name.startswith("__"):  # such as __file__, which a move changes
                    value = function.__globals__[name]
                    self._waiting.append((place.variable(name, value), value))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                own[name] = cell.cell_contents
        self._add(place, _unchanging(sorted(own.items()), usage))

    def _open_partial(self, place: _Origin, partial: Any) -> None:
        function, names = partial.func, [f"argument {n + 1}" for n in range(len(partial.args))]
        plain = function.__func__ if type(function) is MethodType else function
        if type(plain) is FunctionType:
            known = _parameters(plain)[plain is not function :][: len(names)]
            names[: len(known)] = known
        given = [*zip(names, partial.args, strict=True), *sorted(partial.keywords.items())]
        self._note(place.then("arguments"), [name for name, _ in given])
        if type(plain) is FunctionType:
            given = list(_unchanging(given, usage_of(plain.__code__)))
        self._add(place, [("function", function), *given])

    def _open_object(self, place: _Origin, value: Any) -> None:
        kind = type(value)
        stored = _stored(value)
        is_users = not is_library(value if issubclass(kind, type | ModuleType) else kind)
        always: set[str] = set()
        if "__wrapped__" in stored:  # a decorated function, as from functools.cache
            always = {"__wrapped__"}
        elif issubclass(kind, type):
            always = {"__init__", "__post_init__"} if is_users else set()
        elif callable(value) and is_library(getattr(_lookup(value, "__call__"), "__code__", kind)):
            # We don't read a library's code, so any public attribute or user's method may count.
            methods = (name for base in kind.__mro__ if not is_library(base) for name in vars(base))
            always = {name for name in (*stored, *methods) if not name.startswith("_")}
            always |= {"_modules"}  # the layers of a torch module
        for name in sorted(always):
            self._follow(place, value, f".{name}")
        holds_options = kind in (argparse.Namespace, SimpleNamespace)
        if is_users or holds_options or dataclasses.is_dataclass(kind):
            self._holders.append((place, value, {f".{name}" for name in always}))

    def _follow_attributes(self) -> None:
        for place, holder, done in self._holders:
            for name in sorted(self._attributes - done):
                self._follow(place, holder, name)
            done |= self._attributes

    def _follow(self, place: _Origin, holder: Any, attribute: str) -> None:
        value = _lookup(holder, attribute[1:])
        if value is _ABSENT or attribute in (".__file__", ".__name__", ".__dict__"):
            return
        is_inherited = type(value) is FunctionType and attribute[1:] not in _stored(holder)
        if is_inherited and is_library(value.__code__) and not value.__closure__:
            return  # a library may rename the function behind one of its methods
        self._waiting.append((place.variable(attribute, value), value))
        if type(value) is FunctionType and "super" in value.__code__.co_names:
            owner = holder if isinstance(holder, type) else type(holder)
            inherited = [vars(base).get(attribute[1:]) for base in owner.__mro__[1:]]
            self._add(place, [(f"inherited {attribute[1:]}", list(filter(None, inherited)))])


def _parameters(function: FunctionType) -> list[str]:
    code = function.__code__
    return list(code.co_varnames[: code.co_argcount])


def _unchanging(variables: Iterable[tuple[str, Any]], usage: Usage) -> Iterator[tuple[str, Any]]:
    for name, value in variables:
        is_filled = name in usage.filled and issubclass(type(value), CHANGEABLE)
        if not is_filled and name not in usage.assigned:
            yield name, value


def _stored(value: Any) -> Mapping[str, Any]:
    try:
        stored: Mapping[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return stored


def _lookup(holder: Any, name: str) -> Any:
    """An attribute, found without running a property or `__getattr__`."""
    on_class = inspect.getattr_static(type(holder), name, None)
    if isinstance(on_class, functools.cached_property):
        return on_class  # whether or not it has run yet
    value = inspect.getattr_static(holder, name, _ABSENT)
    if isinstance(value, MemberDescriptorType) and not isinstance(holder, type):
        try:
            return value.__get__(holder)
        except AttributeError:
            return _ABSENT
    return value


def _name_of(value: Any) -> str:
    """Without the module for a user's code, which may be run as a script or imported."""
    kind = type(value)
    if issubclass(kind, ModuleType):
        return str(_stored(value).get("__name__")) if is_library(value) else "module"
    if is_ours(kind.__module__):
        return "recordio"  # our classes may be renamed
    return str(value.__name__ if issubclass(kind, _NAMED) else kind.__name__)
