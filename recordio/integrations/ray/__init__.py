"""Datasets in Ray Data.

rows = ray.data.read_datasource(Datasource(recordio.open("digits", "train")))
rows.map(clean).write_datasink(Datasink("cleaned", "train"))
"""

from recordio.errors import import_extra

import_extra("ray.data", "ray")

from recordio.integrations.ray.datasink import Datasink  # noqa: E402
from recordio.integrations.ray.datasource import Datasource  # noqa: E402

__all__ = ["Datasink", "Datasource"]
