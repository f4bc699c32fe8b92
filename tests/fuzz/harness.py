"""Runs one of `targets` under atheris. The first argument that is no flag is the corpus folder."""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))


def fuzz(name):
    parsers = ["recordio.format", "recordio.recovery", "recordio.reading", "recordio.engine"]
    with atheris.instrument_imports(include=parsers):
        import targets

        import recordio.upkeep  # noqa: F401

    for corpus in [argument for argument in sys.argv[1:] if Path(argument).is_dir()][:1]:
        for number, seed in enumerate(targets.SEEDS[name]):
            (Path(corpus) / f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, getattr(targets, name))
    atheris.Fuzz()
