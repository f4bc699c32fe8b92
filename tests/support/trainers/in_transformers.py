import torch
from support.trainers import BATCH, shuffled
from transformers import Trainer, TrainingArguments
from transformers.trainer_callback import PrinterCallback

from recordio.integrations.torch import Loader


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def forward(self, id, mask):
        self.seen.append(id[mask].tolist())
        return {"loss": self.weight.sum()}


def with_mask(step):
    batch, mask = step
    return {**batch, "mask": mask}


def train(folder, pipeline, resume=None, workers=0, **options):
    class WithLoader(Trainer):
        def get_train_dataloader(self):
            return Loader(pipeline, num_workers=workers)

    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        save_strategy="no" if resume else "steps",
        save_steps=1,
        report_to="none",
        disable_tqdm=True,
        **options,
    )
    model = Model()
    trainer = WithLoader(model, arguments)
    trainer.remove_callback(PrinterCallback)
    trainer.train(resume and str(folder / f"checkpoint-{resume}"))
    return model.seen


def job(folder):
    finite = shuffled(folder).distribute(BATCH).map(with_mask)
    endless = shuffled(folder).repeat().distribute(BATCH).map(with_mask)
    runs = {
        "finite": (finite, (1, 4, 6), {"num_train_epochs": 3, "workers": 2}),
        "accumulating": (finite, (3,), {"num_train_epochs": 3, "gradient_accumulation_steps": 3}),
        "endless": (endless, (5,), {"max_steps": 9}),
    }
    return {
        name: [
            train(folder / name, pipeline, **options),
            {step: train(folder / name, pipeline, step, **options) for step in steps},
        ]
        for name, (pipeline, steps, options) in runs.items()
    }
