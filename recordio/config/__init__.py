"""Pipelines described as data.

tables.py reads the data and says where a mistake is. sources.py opens what it names, graph.py makes
one function of its steps, and stages.py chains them all.
"""

from recordio.config.stages import from_config

__all__ = ["from_config"]
