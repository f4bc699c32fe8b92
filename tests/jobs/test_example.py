import json
import subprocess
import sys
from pathlib import Path

import numpy as np

import recordio

EXAMPLE = Path(__file__).parents[2] / "examples" / "language_model_feed.py"


def assert_feeds(folder, arguments, files, fields):
    command = [sys.executable, EXAMPLE, folder, *arguments]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert not done.stderr
    sources = {}
    for seed, (name, file) in enumerate(zip(("first", "second"), files, strict=True)):
        rows = recordio.open(folder / f"{name}.rows")
        tokens = rows.batch(len(rows))[0]["tokens"]
        records = map(json.loads, file.read_bytes().splitlines())
        texts = ["\n".join(record[field] for field in fields).encode() for record in records]
        assert (tokens[tokens > 0] - 2).astype(np.uint8).tobytes() == b"\xff".join([*texts, b""])
        sources[name] = rows.shuffle(seed).repeat()
    unbroken = recordio.mix(sources, {"first": 3, "second": 1}).batch(24)
    steps = [line for line in done.stdout.splitlines() if not line.startswith("resuming")]
    for step, (line, ranks) in enumerate(zip(steps, "222333", strict=True)):
        total = unbroken[step]["tokens"].sum()
        assert line.startswith(f"{ranks} ranks: (24, 128) tokens, summing to {total}:")


def test_the_feed_keeps_every_byte_and_resumes_on_more_ranks(tmp_path):
    assert_feeds(tmp_path, [], [tmp_path / "sums.jsonl", tmp_path / "lists.jsonl"], ["text"])


def test_the_feed_takes_real_files(tmp_path, shared_data):
    files = [shared_data / "gsm8k" / f"{split}.jsonl" for split in ("train", "test")]
    assert_feeds(tmp_path, [*files, "--fields", "question"], files, ["question"])
