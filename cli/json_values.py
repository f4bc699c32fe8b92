"""Records as JSON, which has no bytes, arrays, times or non-text keys of its own."""

import base64
import datetime
import decimal
import json
import math
from typing import Any

import numpy as np


def json_line(record: Any) -> str:
    return json.dumps(_plain(record), ensure_ascii=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "Mm":
            value = value.astype(str)
        # A shape such as (10**9, 0) holds nothing, but would be a billion empty lists.
        return _plain(value.tolist()) if value.size else []
    if isinstance(value, dict):
        return {_key(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, bytes | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, int) and value.bit_length() > 10_000:
        return hex(value)  # Python refuses to print it in decimal, which takes quadratic time
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | decimal.Decimal | complex):
        return str(value)
    return value


def _key(key: Any) -> str:
    return key if isinstance(key, str) else json_line(key)
