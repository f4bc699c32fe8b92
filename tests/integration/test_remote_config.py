import fsspec

import recordio


def test_a_file_names_sources_in_a_store(tmp_path):
    url = f"memory://{tmp_path.name}/data"
    recordio.write(url, range(5), shard_records=2)
    job = tmp_path / "job.toml"
    for path in (url, f"{url}/*.rio"):
        job.write_text(f'sources.main.path = "{path}"')
        assert list(recordio.from_config(job, "eval")) == [0, 1, 2, 3, 4]
    fsspec.filesystem("memory").rm(url, recursive=True)
