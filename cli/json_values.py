"""Any record as a line of strict JSON, for looking at. Unlike an export, it refuses nothing."""

import json
import math
from typing import Any

import numpy as np

from recordio.records.json_forms import as_json


def json_line(record: Any) -> str:
    return json.dumps(_plain(record), ensure_ascii=False, default=as_json)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        # A shape such as (10**9, 0) holds nothing, but would be a billion empty lists.
        return _plain(as_json(value)) if value.size else []
    if isinstance(value, dict):
        return {_key(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, int) and value.bit_length() > 10_000:
        return hex(value)  # Python refuses to print it in decimal, which takes quadratic time
    return value


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json_line(key)
