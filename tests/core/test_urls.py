import os
import traceback
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import recordio
from recordio.errors import InvalidError
from recordio.storage.failures import translate
from recordio.storage.urls import Url, redact


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://u:p@example.test:8443/a/?token=t", "https://example.test:8443/a"),
        ("https://example.test:8443/a%40b", "https://example.test:8443/a%40b"),
        ("https://example.test/a:b@c", "https://example.test/a:b@c"),
        ("https://[::1]:8443/a@b", "https://[::1]:8443/a@b"),
        ("https://u:p@ss@example.test/a", "https://example.test/a"),
        ("abfs://container@account/a@b", "abfs://account/a@b"),
        ("s3://KEY:se/cret@bucket/a", "s3://bucket/a"),
        ("s3://KEY:123/456@bucket/a", "s3://bucket/a"),
        ("s3://bucket/part-?.rio", "s3://bucket/part-?.rio"),
    ],
)
def test_a_url_prints_without_credentials(text, shown):
    assert str(Url.parse(text)) == redact(text) == shown


@given(st.sampled_from(["s3", "https", "ftp"]), st.text("1/?#@:=[ '\"\n%§", min_size=4))
def test_any_password_is_kept_apart_or_refused(scheme, password):
    text = f"{scheme}://name:{password}@host/a"
    assert redact(text) == f"{scheme}://host/a"
    if set(password) & set("/?#") and (scheme != "s3" or "@" in password):
        with pytest.raises(InvalidError) as caught:
            Url.parse(text)
        assert "name" not in str(caught.value)
        return
    url = Url.parse(text)
    assert (url.user, url.place) == (f"name:{password}@", "host/a")
    for quoting in (str, repr):
        said = str(translate(OSError(f"at {quoting(text)}"), url, {}, 1))
        assert not set(said) & set("1§@")


CALLS = {
    "open": recordio.open,
    "open a list": lambda url: recordio.open([url]),
    "info": recordio.info,
    "verify": recordio.verify,
    "repair": lambda url: recordio.repair(url, "out"),
    "reindex": recordio.reindex,
    "write": lambda url: recordio.write(url, [1]),
    "write_parts": lambda url: recordio.write_parts(url, range, [1]),
    "commit": lambda url: recordio.commit(url, parts=1),
    "merge": lambda url: recordio.merge("out", [url]),
    "convert from": lambda url: recordio.convert(url, "out"),
    "convert to": lambda url: recordio.convert("in.jsonl", url),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("kind", [str, Path])
def test_a_url_that_can_be_misread_is_refused_and_not_shown(call, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_text("1\n")
    url = kind("memory://name:123/hunter22@host/data")
    with pytest.raises(InvalidError, match="URL") as caught:
        call(url)
    assert "hunter22" not in "".join(traceback.format_exception(caught.value))
    assert os.listdir() == ["in.jsonl"]
