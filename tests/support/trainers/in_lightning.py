import logging

import lightning
import torch
from lightning.pytorch.callbacks import Callback, ModelCheckpoint
from support.trainers import BATCH, shuffled

from recordio.integrations.torch import Loader

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)


class Model(lightning.LightningModule):
    def __init__(self, make_loader, estimates=False):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.make_loader, self.estimates = make_loader, estimates
        self.seen, self.validated = [], []

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, step, batch_idx):
        self.seen.append(ids_in(step))
        return self.weight * 1

    def validation_step(self, step, batch_idx):
        self.validated.append(ids_in(step))

    def configure_optimizers(self):
        if self.estimates:  # as a learning-rate schedule does
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0.1)


def ids_in(step):
    if isinstance(step, dict):
        return {name: ids_in(each) for name, each in step.items()}
    batch, mask = step
    return batch["id"][mask].tolist()


class SaveInHook(Callback):
    """Saves in one hook, under the number of steps that the model has taken."""

    def __init__(self, folder, hook):
        def save(trainer, model, *_):
            if not trainer.sanity_checking:
                trainer.save_checkpoint(folder / f"step={len(model.seen)}.ckpt")

        setattr(self, hook, save)


def saver(folder, when):
    options = {"dirpath": folder, "filename": "{step}", "save_top_k": -1}
    if when == "each step":
        return ModelCheckpoint(every_n_train_steps=1, **options)
    if when == "each epoch":
        return ModelCheckpoint(**options)
    return SaveInHook(folder, when)


def new_trainer(callbacks=(), **options):
    return lightning.Trainer(
        accelerator="cpu",
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing=any(isinstance(each, ModelCheckpoint) for each in callbacks),
        callbacks=list(callbacks),
        **options,
    )


def fit(make_loader, *, resume=None, validate=None, estimates=False, **options):
    model = Model(make_loader, estimates)
    new_trainer(**options).fit(model, ckpt_path=resume, val_dataloaders=validate and validate())
    return model.seen


def checkpoints_in(folder):
    return {
        int(path.stem.partition("=")[2]): path
        for path in folder.glob("step=*[0-9].ckpt")
        if "-v" not in path.stem
    }


def unbroken_and_resumed(folder, make_loader, when, **options):
    """The steps of a whole run, and by checkpoint the steps of the run resumed from it."""
    whole = fit(make_loader, callbacks=[saver(folder, when)], **options)
    return whole, {
        step: fit(make_loader, resume=path, **options)
        for step, path in checkpoints_in(folder).items()
        if step < len(whole)
    }


def job(folder):
    finite = shuffled(folder).distribute(BATCH)
    endless = shuffled(folder).repeat().distribute(BATCH)
    runs = {
        "finite": (lambda: Loader(finite.map(tuple), num_workers=2), {"max_epochs": 2}),
        "endless": (lambda: Loader(endless), {"max_steps": 6}),
        "limited": (lambda: Loader(finite), {"max_epochs": 3, "limit_train_batches": 2}),
    }
    return {
        name: unbroken_and_resumed(
            folder / name, make_loader, "each step", devices=2, strategy="ddp", **options
        )
        for name, (make_loader, options) in runs.items()
    }
