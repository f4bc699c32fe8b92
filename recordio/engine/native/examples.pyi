from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio.engine.native.payloads import Payloads

def features(
    payloads: Payloads, names: Container[str] | None = None
) -> list[dict[str, Any] | None]: ...
def feature_lists(
    payloads: Payloads, names: Container[str] | None = None
) -> list[dict[str, Any] | None]: ...
def columns(
    payloads: Payloads, names: Sequence[str], skip_others: bool
) -> list[tuple[Any, NDArray[np.int64]]] | None: ...
