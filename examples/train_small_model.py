"""Train a softmax classifier on noisy pictures, with numpy alone.

    python examples/train_small_model.py FOLDER --steps 20    # stop early
    python examples/train_small_model.py FOLDER               # go on from the checkpoint

However often it is stopped, it ends with the same weights.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import recordio

CLASSES, SIDE = 10, 8
LEARNING_RATE = 0.5

Floats = NDArray[np.float64]


def pictures(count: int) -> Iterator[dict[str, Any]]:
    """Each class is one pattern under heavy noise. They come sorted, as real data often does."""
    rng = np.random.default_rng(0)
    for label, pattern in enumerate(rng.uniform(64, 192, (CLASSES, SIDE, SIDE))):
        for _ in range(count // CLASSES):
            pixels = rng.normal(pattern, 60).clip(0, 255)
            yield {"image": pixels.astype(np.uint8), "label": label}


def add_noise(record: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    return {**record, "image": record["image"] + rng.normal(0, 10, (SIDE, SIDE))}


def features(batch: dict[str, Any]) -> Floats:
    rows: Floats = batch["image"].reshape(-1, SIDE * SIDE) / 128 - 1
    return rows


def gradient(weights: Floats, batch: dict[str, Any], mask: NDArray[np.bool_]) -> Floats:
    inputs, labels = features(batch)[mask], batch["label"][mask]
    scores = np.exp(inputs @ weights)
    errors = scores / scores.sum(axis=1, keepdims=True) - np.eye(CLASSES)[labels]
    mean: Floats = inputs.T @ errors / len(labels)
    return mean


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small model, or go on training it.")
    parser.add_argument("folder", type=Path, help="where the dataset and the checkpoint are kept")
    parser.add_argument("--steps", type=int, help="stop at this step")
    arguments = parser.parse_args()
    data, checkpoint = arguments.folder / "pictures", arguments.folder / "checkpoint.npz"
    if not (data / "index.json").exists():
        recordio.write(data, pictures(2500), split="train", shard_records=500)

    shuffled = recordio.open(data, "train").shuffle(seed=0)
    validation, training = shuffled[:500], shuffled[500:]
    # In a job of many processes, pass rank= and world_size= too, and sum the gradients.
    steps = training.repeat(3).map(add_noise, seed=0).distribute(64).limit(arguments.steps)
    iterator = iter(steps.prefetch())

    weights, done = np.zeros((SIDE * SIDE, CLASSES)), 0
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            weights, done = saved["weights"], int(saved["done"])
            iterator.load_state_dict(json.loads(str(saved["state"])))
        print(f"resumed at step {done}")
    for batch, mask in iterator:
        weights -= LEARNING_RATE * gradient(weights, batch, mask)
        done += 1
    np.savez(checkpoint, weights=weights, done=done, state=json.dumps(iterator.state_dict()))

    correct = sum(
        int(((features(batch) @ weights).argmax(axis=1) == batch["label"]).sum())
        for batch in validation.batch(256)
    )
    print(f"after {done} steps, validation accuracy {correct / len(validation):.3f}")


if __name__ == "__main__":
    main()
