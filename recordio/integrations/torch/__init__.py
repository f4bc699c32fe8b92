"""Pipelines in PyTorch.

    loader = Loader(ds.shuffle(seed=0).distribute(1024), num_workers=3)
    for batch, mask in loader: ...
    checkpoint["data"] = loader.state_dict()

`PipelineDataset` serves where the loader must be PyTorch's or torchdata's own.
"""

from recordio.errors import import_extra

import_extra("torch", "torch")

from recordio.integrations.torch.dataset import PipelineDataset  # noqa: E402
from recordio.integrations.torch.loader import Loader  # noqa: E402

__all__ = ["Loader", "PipelineDataset"]
