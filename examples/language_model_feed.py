"""Feed a language model from two JSON Lines files, and resume on another number of ranks.

    python examples/language_model_feed.py FOLDER                    # on made-up text
    python examples/language_model_feed.py FOLDER A.jsonl B.jsonl --fields question answer

The files are tokenised once, into FOLDER: use another for other files or fields.
One process then plays every rank in turn.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import recordio

WEIGHTS = {"first": 3, "second": 1}
LENGTH, BATCH_SIZE = 128, 24
PADDING, END, FIRST_BYTE = 0, 1, 2


def tokenize(record: dict[str, str], fields: list[str]) -> NDArray[np.uint16]:
    """One token for each byte, and one to end the document."""
    text = "\n".join(record[field] for field in fields)
    return np.array([*(byte + FIRST_BYTE for byte in text.encode()), END], np.uint16)


def made_up(path: Path, sign: str) -> Path:
    texts = (sign.join(map(str, range(n, n + n % 40 + 2))) for n in range(300))
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return path


def prepare(file: Path, folder: Path, fields: list[str]) -> recordio.Dataset:
    """Rows are stored, so that they shuffle globally and the mix's weights count tokens."""
    if not (folder / "index.json").exists():
        recordio.convert(file, folder)
    tokens = recordio.open(folder).map(partial(tokenize, fields=fields), processes=2)
    return tokens.pack(LENGTH, pad=PADDING).cache(folder.with_suffix(".rows"))


def train(rows: recordio.Dataset, world_size: int, steps: int, state: Any = None) -> Any:
    """Take some steps, and return the state to keep with the model's checkpoint."""
    ranks = [
        iter(rows.distribute(BATCH_SIZE, rank=rank, world_size=world_size).prefetch())
        for rank in range(world_size)
    ]
    for iterator in ranks if state else ():
        iterator.load_state_dict(state)
    for _ in range(steps):
        # A model would take batch["tokens"], with its "segment_ids" and "positions".
        tokens = np.concatenate([batch["tokens"][mask] for batch, mask in map(next, ranks)])
        start = bytes(int(token) - FIRST_BYTE for token in tokens[0, :32] if token >= FIRST_BYTE)
        print(f"{world_size} ranks: {tokens.shape} tokens, summing to {tokens.sum()}: {start!r}")
    return ranks[0].state_dict()  # Every rank's is the same.


def main() -> None:
    parser = argparse.ArgumentParser(description="Tokenise, pack and mix two JSON Lines files.")
    parser.add_argument("folder", type=Path, help="where the tokenised rows are kept")
    parser.add_argument("files", type=Path, nargs="*", help="two files, or none to make some up")
    parser.add_argument("--fields", nargs="+", default=["text"], help="the fields that hold text")
    arguments = parser.parse_args()
    folder, files = arguments.folder, arguments.files
    if len(files) not in (0, 2):
        parser.error("give two files, or none")
    folder.mkdir(parents=True, exist_ok=True)
    files = files or [made_up(folder / "sums.jsonl", " + "), made_up(folder / "lists.jsonl", ", ")]

    sources = {
        name: prepare(file, folder / name, arguments.fields).shuffle(seed).repeat()
        for seed, (name, file) in enumerate(zip(WEIGHTS, files, strict=True))
    }
    rows = recordio.mix(sources, WEIGHTS)
    checkpoint = json.dumps(train(rows, world_size=2, steps=3))
    print(f"resuming from {checkpoint}")
    train(rows, world_size=3, steps=3, state=json.loads(checkpoint))


if __name__ == "__main__":
    main()
