import json

from support.damage import flip, frames_of
from typer.testing import CliRunner

from recordio_cli.main import build_app


def run(*arguments):
    result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_sound_dataset_exits_0(plain):
    assert run("verify", plain.folder) == (0, "No damage in 3 shards with 300 records.\n")
    assert run("repair", plain.folder, "--out", plain.out)[0] == 0


def test_damage_exits_1_and_a_loss_3(plain):
    flip(plain.shards[1], frames_of(plain.shards[1])[7] + 9)
    status, text = run("verify", plain.folder)
    assert (status, "record 7 (train[107])" in text) == (1, True)
    assert run("verify", plain.folder, "--quick")[0] == 0
    status, text = run("repair", plain.folder, "--out", plain.out, "--json")
    report = json.loads(text)
    assert (status, report["saved"], report["lost"], report["exact"]) == (3, 299, 1, True)
    assert report["problems"][0]["position"] == 107


def test_reindex_exits_by_what_the_shards_leave_open(plain):
    plain.index.unlink()
    assert run("reindex", plain.folder) == (0, "Wrote an index of train (300 records).\n")
    plain.index.unlink()
    plain.shards[1].unlink()
    assert run("reindex", plain.folder)[0] == 1
    assert run("reindex", plain.folder, "--force")[0] == 3
