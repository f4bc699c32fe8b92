"""One step or filter of a configuration: a registered function, with its parameters and keys."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from recordio.config.tables import MODES, ConfigTable, Kinds, suggest
from recordio.pipeline.identity.values import Composed
from recordio.pipeline.steps.rename import Renamer
from recordio.records.field_path import path_of, path_text

FILTER_KEYS: Kinds = {"function": str, "params": Mapping, "keys_in": Mapping, "only": str}
Registry = Mapping[str, Callable[..., Any]]


def runs_in(table: ConfigTable, mode: str) -> bool:
    only = table.get("only", mode)
    if only not in MODES:
        table.refuse(f"there is no mode {only!r}. {suggest(only, MODES)}", "only")
    return bool(only == mode)


def renamer(table: ConfigTable, key: str) -> Renamer | None:
    """TOML has no None, so `false` drops a field too."""
    mapping = table.child(key)
    moves: dict[Any, Any] = {}
    olds, news = _Places(), _Places()
    for old, new in mapping.values.items():
        if new not in (None, False) and not (isinstance(new, str | tuple) and new):
            mapping.refuse(f'expected a name such as "a/b", or false to drop it: {new!r:.80}.', old)
        name = old if isinstance(old, tuple) else str(old)
        if (other := olds.take(name, name)) is not None:
            mapping.refuse(f"it is mapped in two places: here, and as {other!r}.", old)
        if new and (other := news.take(new, name)) is not None:
            mapping.refuse(f"{new!r} is mapped in two places: here, and from {other!r}.", old)
        moves[name] = new or None
    return Renamer(moves) if moves else None


class _Places:
    """Fields that are taken. Taking one takes all that lies within it."""

    def __init__(self) -> None:
        self._taken: dict[tuple[str, ...], Any] = {}
        self._around: dict[tuple[str, ...], Any] = {}

    def take(self, name: Any, owner: Any) -> Any:
        """Returns the owner of a field that overlaps this one, if there is any."""
        path = path_of(path_text(name))
        outer = [path[:depth] for depth in range(1, len(path) + 1)]
        owners = (self._taken[each] for each in outer if each in self._taken)
        other = next(owners, self._around.get(path))
        self._taken[path] = owner
        for each in outer:
            self._around.setdefault(each, owner)
        return other


class Call(Composed):
    """Making it initialises a registered class, once, with the parameters."""

    def __init__(self, name: str, table: ConfigTable, registry: Registry) -> None:
        self.__qualname__ = name
        self._keys_in = renamer(table, "keys_in")
        self._params = dict(table.get("params", {}))
        registered = table.get("function", name)
        if registered not in registry:
            reason = f"{registered!r} is not in the registry. {suggest(registered, registry)}"
            table.refuse(reason, *table.pick("function"))
        self._function: Any = registry[registered]
        if inspect.isclass(self._function):
            _check_arguments(table, self._function, 0, self._params)
            with table.blamed():
                self._function, self._params = self._function(**self._params), {}
        if not callable(self._function):
            table.refuse(f"the registry's {registered!r} can't be called with a record.")
        _check_arguments(table, self._function, 1 + table.get("random", False), self._params)

    def _parts(self) -> Mapping[str, Any]:
        keys_in = self._keys_in and self._keys_in.__qualname__
        return {"function": partial(self._function, **self._params), "keys_in": keys_in}

    def __call__(self, record: Any, *rng: Any) -> Any:
        given = self._keys_in(record) if self._keys_in else record
        return self._function(given, *rng, **self._params)


def _check_arguments(table: ConfigTable, function: Any, count: int, params: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return  # Some built-ins have none.
    try:
        signature.bind_partial(*[None] * count, **params)
        signature.bind(*[None] * count, **params)
    except TypeError as error:
        given = ", ".join([*["record", "rng"][:count], *map(str, params)])
        table.refuse(f"a function of {signature} can't be called with ({given}): {error}.")
