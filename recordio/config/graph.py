"""The `steps` of a configuration, as one function from a source's record to a finished one."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from recordio.config.calls import FILTER_KEYS, Call, Registry, renamer, runs_in
from recordio.config.tables import ConfigTable, Kinds, in_order
from recordio.errors import InvalidError
from recordio.pipeline.core.step import digest
from recordio.pipeline.identity.values import Composed
from recordio.pipeline.steps.rename import Renamer
from recordio.records.drafts import Draft
from recordio.records.field_path import FieldPath, checked_names, field_at, path_in, path_text
from recordio.records.kinds import describe

SOURCE = "source"
"""Stands for the source's record among a step's inputs."""

_STEP_KEYS: Kinds = {**FILTER_KEYS, "inputs": list, "keys_out": Mapping, "random": bool}


class _GraphEntry(NamedTuple):
    name: str
    place: str
    call: Call
    random: bool
    keys_out: Renamer | None
    inputs: list[str]
    rivals: list[str]
    """What runs earlier but doesn't lead to this step, and so may share no field with it."""


class Graph(Composed):
    """A step may replace a field from a step that leads to it. Any other overlap is a clash."""

    def __init__(self, config: ConfigTable, mode: str, registry: Registry) -> None:
        tables = {name: t.in_mode(mode, _STEP_KEYS) for name, t in config.entries("steps").items()}
        if SOURCE in tables:
            tables[SOURCE].refuse("this name stands for the source's record. Choose another.")
        needs = {
            name: table.names("inputs", table.get("inputs", [SOURCE]), [SOURCE, *tables], "step")
            for name, table in tables.items()
        }
        self.steps: list[_GraphEntry] = []
        ancestors: dict[str, set[str]] = {SOURCE: set()}
        # A step that is off in this mode hands its inputs on in place of its output.
        stands_for = {SOURCE: {SOURCE}}
        for name in in_order(needs, tables):
            if name == SOURCE:
                continue
            table = tables[name]
            inputs = {active for need in needs[name] for active in stands_for[need]}
            keys_out = renamer(table, "keys_out")
            if not runs_in(table, mode):
                stands_for[name] = inputs
                continue
            before = inputs.union(*(ancestors[need] for need in inputs))
            step = _GraphEntry(
                name,
                table.place(),
                Call(name, table, registry),
                table.get("random", False),
                keys_out,
                [earlier for earlier in ancestors if earlier in inputs],
                [earlier for earlier in ancestors if earlier not in before],
            )
            self.steps.append(step)
            ancestors[name], stands_for[name] = before, {name}
        self.random = any(step.random for step in self.steps)
        self._keep_place = config.place("keep")
        with config.blamed("keep"):
            keep = config.get("keep")
            self.keep = () if keep is None else checked_names("keep", keep)
        # A cache knows its steps by this name, and warns if it changes.
        recipe = [(step.name, tables[step.name].values) for step in self.steps], self.keep
        self.__qualname__ = f"steps-{digest(_spelled(recipe))[:8]}"

    def _parts(self) -> Mapping[str, Any]:
        return {step.name: step.call for step in self.steps}

    def __call__(self, record: Any, *rng: Any) -> Any:
        outputs = {SOURCE: record}
        for step in self.steps:
            try:
                outputs[step.name] = self._run(step, outputs, rng)
            except Exception as error:
                error.add_note(f"{step.place}.")
                raise
        merged = _merged(list(outputs.values()))
        if not self.keep:
            return merged
        kept = Draft({})
        for name in self.keep:
            path = path_in(merged, name)
            try:
                kept.set(path, field_at(merged, path))
            except InvalidError as error:
                raise InvalidError(f"{self._keep_place}: {error}") from None
        return kept.record

    def _run(self, step: _GraphEntry, outputs: dict[str, Any], rng: tuple[Any, ...]) -> Any:
        given = [outputs[name] for name in step.inputs]
        # A source's record that is no dict, such as bytes, goes to its readers as it is.
        bare = len(given) == 1 and not isinstance(given[0], Mapping)
        output = step.call(given[0] if bare else _merged(given), *(rng if step.random else ()))
        if not isinstance(output, Mapping):
            raise InvalidError(
                f"The step {step.name!r} must return a dict, but its result is {describe(output)}."
            )
        output = step.keys_out(output) if step.keys_out else output
        for rival in step.rivals:
            if clash := _clash(outputs[rival], output):
                raise InvalidError(
                    f"Both {rival!r} and {step.name!r} give the field {path_text(clash)!r}. Rename "
                    "or drop it with keys_out, or make one an input of the other."
                )
        return output


def _merged(parts: list[Any]) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for part in parts:
        for key, value in part.items() if isinstance(part, Mapping) else ():
            both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = _merged([merged[key], value]) if both else value
    return merged


def _clash(earlier: Any, later: Mapping[Any, Any]) -> FieldPath:
    for key in later if isinstance(earlier, Mapping) else ():
        if key not in earlier:
            continue
        if not isinstance(earlier[key], Mapping) or not isinstance(later[key], Mapping):
            return (key,)
        if inner := _clash(earlier[key], later[key]):
            return key, *inner
    return ()


def _spelled(recipe: Any) -> str:
    """The same in every process, which the repr of a dict's arbitrary objects is not."""
    return json.dumps(recipe, skipkeys=True, default=lambda value: type(value).__qualname__)
