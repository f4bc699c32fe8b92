"""Ray's blocks are Arrow tables, but with types of its own for arrays and for other objects."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.data.block import BlockAccessor
from ray.data.extensions import ArrowTensorArray

from recordio.errors import InvalidError
from recordio.records.arrow import slices, to_records
from recordio.records.arrow_types import ARRAY, BARE, MARK, pa


def to_block(batch: Any) -> Any:
    """Ray calls the one column of records that aren't dicts "item"."""
    names = ["item"] if _mark(batch.schema) == BARE else batch.schema.names
    columns = [_ray_column(*pair) for pair in zip(batch.columns, batch.schema, strict=True)]
    return pa.table(columns, names=names)


def _mark(holder: Any) -> bytes | None:
    return (holder.metadata or {}).get(MARK)


def _ray_column(column: Any, field: Any) -> Any:
    if isinstance(field.type, pa.FixedShapeTensorType):
        column, shape = column.storage, field.type.shape
    elif pa.types.is_fixed_size_list(field.type):
        shape = [field.type.list_size]
    elif _mark(field) == ARRAY and not column.null_count:
        rows = to_records(pa.table([column], schema=pa.schema([field])))
        arrays = np.fromiter((row[field.name] for row in rows), object, len(rows))
        same_rank = len({array.ndim for array in arrays}) == 1
        return ArrowTensorArray.from_numpy(arrays) if same_rank else column
    else:
        return column
    flat = column.flatten().to_numpy(zero_copy_only=False)
    return ArrowTensorArray.from_numpy(flat.reshape(len(column), *shape))


def block_records(block: Any, column: str | None) -> Iterator[Any]:
    table = BlockAccessor.for_block(block).to_arrow().replace_schema_metadata()
    if column is not None and table.num_rows:
        if column not in table.column_names:
            raise InvalidError(f"There is no column {column!r}, only {table.column_names}.")
        table = table.select([column])
    for piece in slices(table):
        columns = {name: _values(piece, name) for name in piece.column_names}
        for row in range(piece.num_rows):
            record = {name: values[row] for name, values in columns.items()}
            yield record if column is None else record[column]


def _values(table: Any, name: str) -> list[Any]:
    if _is_rays(table[name].type):
        return list(table[name].to_pylist())
    return [record[name] for record in to_records(table.select([name]))]


def _is_rays(kind: Any) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return bool(kind.extension_name.startswith("ray."))
    return any(_is_rays(kind.field(number).type) for number in range(kind.num_fields))
