"""Converting between recordio and the formats that data already comes in.

A source is planned into pieces (`formats.planning`), pieces are grouped into numbered parts
(`parts`), and a runner (`workers`) writes each part as an independent task (`importing`,
`exporting`). Nothing shows at the destination until one last rename.
"""

from recordio.conversion.converting import convert

__all__ = ["convert"]
