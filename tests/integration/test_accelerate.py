import pytest
from support.trainers import BATCH, joined, on_two_ranks, shuffled, steps_of


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerate")
    return folder, *on_two_ranks("in_accelerate", folder)


def test_a_prepared_loader_is_sharded_once_and_resumes_through_load_state(job):
    folder, first, second = job
    steps = steps_of(shuffled(folder).distribute(BATCH).repeat(2))
    assert joined(first["whole"], second["whole"]) == steps
    for step in (1, 4, 6):
        assert joined(first["resumed"][str(step)], second["resumed"][str(step)]) == steps[step:]


def test_skipping_batches_after_loading_a_state_skips_them_once(job):
    folder, first, second = job
    steps = steps_of(shuffled(folder).distribute(BATCH).repeat(2))
    assert joined(first["resumed and skipped"], second["resumed and skipped"]) == steps[6:]


def test_every_rank_is_told_of_a_second_sharding(job):
    for rank in job[1:]:
        told = ["distribute() has already done that" in said for said in rank["sharded twice"]]
        assert told == [True] * 6


def test_accelerate_may_shard_a_pipeline_that_is_not_distributed(job):
    folder, first, second = job
    steps = joined(first["sharded once"], second["sharded once"])
    assert steps == [batch["id"].tolist() for batch in shuffled(folder)[:20].batch(10)]
