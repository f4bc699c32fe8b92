import pytest
from support.trainers import BATCH, joined, on_two_ranks, shuffled, steps_of, write_ids
from support.trainers.in_transformers import train

import recordio


def test_two_ranks_resume_exactly_in_any_epoch(tmp_path):
    first, second = on_two_ranks("in_transformers", tmp_path)
    finite = steps_of(shuffled(tmp_path).distribute(BATCH).repeat(3))
    endless = steps_of(shuffled(tmp_path).repeat().distribute(BATCH).limit(9))
    # Each run's steps, and how many of them lie before each checkpoint.
    expected = {
        "finite": (finite, {"1": 1, "4": 4, "6": 6}),
        "accumulating": (finite, {"3": 7}),
        "endless": (endless, {"5": 5}),
    }
    for name, (steps, checkpoints) in expected.items():
        assert joined(first[name][0], second[name][0]) == steps
        for checkpoint, done in checkpoints.items():
            assert joined(first[name][1][checkpoint], second[name][1][checkpoint]) == steps[done:]


def test_a_stream_resumes_in_its_first_epoch_and_in_later_ones_as_advised(tmp_path):
    write_ids(tmp_path)
    batches = shuffled(tmp_path).filter(bool).batch(BATCH)
    stream = batches.map(lambda batch: {**batch, "mask": batch["id"] >= 0})
    whole = train(tmp_path, stream, max_steps=10)
    assert whole == [batch["id"].tolist() for batch in batches.repeat().limit(10)]
    assert train(tmp_path, stream, resume=2, max_steps=10) == whole[2:]
    with pytest.raises(recordio.Error, match=r"End the pipeline with repeat\(\)"):
        train(tmp_path, stream, resume=6, max_steps=10)
    assert train(tmp_path, stream.repeat(), resume=6, max_steps=10) == whole[6:]
