"""Names that users' caches, views and states hold. Never rewrite conformance/origins/."""

import json
import runpy
import shutil
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

import recordio

CONFORMANCE = Path(__file__).parents[2] / "spec" / "conformance"
made = SimpleNamespace(**runpy.run_path(str(CONFORMANCE / "origins.py")))
EXPECTED = json.loads((made.ORIGINS / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(made.ORIGINS, tmp_path_factory.mktemp("origins") / "moved")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def assert_is_written_and_resumes(pipeline, saved, steps=3):
    if steps:
        assert made.saved_from(iter(pipeline), steps)["state"].items() >= saved["state"].items()
    with iter(pipeline) as resumed:
        resumed.load_state_dict(saved["state"])
        assert made.plain(islice(resumed, 4)) == saved["next"]


@pytest.mark.parametrize("name", made.CHAINS)
def test_a_cache_and_a_view_from_the_first_release_open_as_they_are(name, folder):
    kept = made.stored(name, folder)
    for kind, records in kept.items():
        assert made.plain(islice(records, 6)) == EXPECTED[name][kind]
        assert contents(folder / f"{name}.{kind}") == contents(made.ORIGINS / f"{name}.{kind}")
    assert_is_written_and_resumes(kept["cache"], EXPECTED[name]["over the cache"])


@pytest.mark.parametrize("name", made.CHAINS)
def test_a_cache_and_a_view_are_built_with_the_first_releases_files(name, tmp_path):
    """So a state that was saved over a cache still loads once that cache is built again."""
    for kind, records in made.stored(name, tmp_path).items():
        assert len(records)
        released = contents(made.ORIGINS / f"{name}.{kind}")
        assert contents(tmp_path / f"{name}.{kind}").items() >= released.items()


@pytest.mark.parametrize("name", made.CHAINS)
def test_a_state_from_the_first_release_is_still_written_and_resumes(name):
    assert_is_written_and_resumes(made.CHAINS[name](recordio.open(made.NUMBERS)), EXPECTED[name])


@pytest.mark.parametrize("name", made.PREDICATES)
def test_a_view_from_the_first_release_opens_with_each_kind_of_predicate(name, folder):
    assert list(made.view_by(name, folder)) == EXPECTED[f"where {name}"]


def test_a_configurations_cache_from_the_first_release_opens(folder):
    assert_is_written_and_resumes(made.configured_cache(folder), EXPECTED["config cache"])


@pytest.mark.parametrize("name", made.REWEIGHTED)
def test_a_reweighted_mix_saves_and_resumes_as_in_the_first_release(name):
    stages = EXPECTED[f"reweighted {name}"]
    assert made.reweighted_run(name) == stages
    for weights, saved in zip(made.WEIGHTS, stages, strict=True):
        pipeline = made.REWEIGHTED[name](recordio.open(made.NUMBERS), weights)
        assert_is_written_and_resumes(pipeline, saved, steps=0)
