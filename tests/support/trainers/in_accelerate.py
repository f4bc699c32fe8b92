import warnings

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from support.trainers import BATCH, shuffled
from torch.utils.data import DataLoader, DistributedSampler

import recordio
from recordio.integrations.torch import Loader, PipelineDataset


def train(folder, resume=None, skip=None):
    accelerator = Accelerator(cpu=True)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = Loader(shuffled(folder).distribute(BATCH).map(tuple), num_workers=1)
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    accelerator.register_for_checkpointing(loader)
    if resume:
        accelerator.load_state(folder / f"step-{resume}")
    seen = []
    for _ in range(loader.epoch, 2):
        batches, skip = accelerator.skip_first_batches(loader, skip) if skip else loader, None
        for batch, mask in batches:
            seen.append(batch["id"][mask].tolist())
            accelerator.backward(model(batch["id"][:, None].float()).sum())
            optimizer.step()
            if not resume:
                accelerator.save_state(folder / f"step-{len(seen)}")
    accelerator.wait_for_everyone()
    return seen


def outcome(make_loader, dispatch=None):
    """The error or warning that a loop over a prepared DataLoader meets, or else its ids."""
    settings = DataLoaderConfiguration(dispatch_batches=dispatch)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            loader = Accelerator(cpu=True, dataloader_config=settings).prepare(make_loader())
            return [batch["id"].tolist() for batch in loader]
        except (recordio.Error, RuntimeWarning) as said:
            return str(said)


def only(batches):
    return batches[0]


def job(folder):
    rank = torch.distributed.get_rank()
    found = shuffled(folder).distribute(BATCH)
    placed = shuffled(folder).distribute(BATCH, rank=rank, world_size=2).map(only)
    whole = PipelineDataset(shuffled(folder)[:20].batch(5), rank=0, world_size=1)
    spawn = {"num_workers": 1, "multiprocessing_context": "spawn"}
    return {
        "whole": train(folder),
        "resumed": {step: train(folder, step) for step in (1, 4, 6)},
        "resumed and skipped": train(folder, 6, skip=2),
        "sharded twice": [
            outcome(lambda: DataLoader(PipelineDataset(found), batch_size=None)),
            outcome(lambda: DataLoader(PipelineDataset(found), batch_size=None, **spawn)),
            outcome(lambda: DataLoader(PipelineDataset(found), collate_fn=only), dispatch=False),
            outcome(lambda: DataLoader(PipelineDataset(placed, rank=0, world_size=1), None)),
            outcome(lambda: DataLoader(placed, collate_fn=only)),
            outcome(lambda: DataLoader(placed, None, sampler=DistributedSampler(placed))),
        ],
        "sharded once": outcome(lambda: DataLoader(whole, batch_size=None)),
    }
