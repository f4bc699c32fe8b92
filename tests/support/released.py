"""The files of the first release, from the repository's history."""

import io
import subprocess
import tarfile

import pytest
from support.pages import ROOT

COMMIT = "16a8cc151d507939902facb354963bc0a894b55c"


def extract(folder, *paths):
    done = subprocess.run(["git", "archive", COMMIT, *paths], cwd=ROOT, capture_output=True)
    if done.returncode:
        pytest.skip(f"this copy has no history back to the first release, {COMMIT[:7]}")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder
