"""Noticing that another library is about to divide one rank's batches among the ranks again."""

import warnings

from recordio.pipeline.core.graph import downwards
from recordio.pipeline.core.step import Step
from recordio.runtime.callers import calling_object

# Each class that shards, and what its users know it as.
_SHARDERS = {
    "DataLoaderDispatcher": "accelerator.prepare()",
    "IterableDatasetShard": "accelerator.prepare()",
    "BatchSamplerShard": "accelerator.prepare()",
    "DistributedSampler": "A DistributedSampler, which Lightning adds to any DataLoader,",
}


def is_one_ranks_share(step: Step) -> bool:
    return any(each.traits.share[1] > 1 for each in downwards(step))


def calling_sharder() -> str | None:
    """Names the caller, if it is dividing a dataset among several ranks."""
    caller = calling_object(("accelerate", "torch"), _SHARDERS)
    holder = getattr(caller, "state", caller)
    ranks = getattr(holder, "num_processes", None) or getattr(holder, "num_replicas", 1)
    kinds = (kind.__name__ for kind in type(caller).__mro__)
    return next(_SHARDERS[kind] for kind in kinds if kind in _SHARDERS) if ranks > 1 else None


def second_sharding(sharder: str) -> str:
    return (
        f"{sharder} divides batches among the ranks, but distribute() has already done that, so "
        "most records would never be seen. Use recordio.integrations.torch.Loader(pipeline) in "
        "place of the DataLoader. Under Hugging Face's Trainer, return it from "
        "get_train_dataloader()."
    )


def warn_of_second_sharding(step: Step) -> None:
    """For `len(dataset)`, which every sampler asks for."""
    if step.traits.batched and (sharder := calling_sharder()) and is_one_ranks_share(step):
        warnings.warn(second_sharding(sharder), RuntimeWarning, stacklevel=3)
