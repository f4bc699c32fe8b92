"""Habits of plain web servers, which an S3 server doesn't have."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import recordio
from recordio.storage import store


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.server.files.get(self.path)
        self.send_response_only(200)
        self.send_header("Content-Type", "application/octet-stream" if body else "text/html")
        body = body or b"<p>Back soon</p>" * 100
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "FIRST_PAUSE", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:

        def offer(target, records):
            path = tmp_path / f"{len(server.files)}.rio"
            recordio.write(path, records)
            server.files[target] = path.read_bytes()

        server.files, server.offer = {}, offer
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_shards_whose_urls_differ_only_in_the_query_are_told_apart(server):
    server.offer("/get?id=1", [b"one"])
    server.offer("/get?id=2", [b"two"])
    assert list(recordio.open([f"{server.url}/get?id={n}" for n in (1, 2)])) == [b"one", b"two"]


@pytest.mark.parametrize("step", [1, -1])
def test_each_url_of_a_host_is_quoted_as_it_needs(server, step):
    server.offer("/a.rio?signature=%41%2f", [b"signed"])
    server.offer("/caf%C3%A9%20b.rio", [b"typed"])
    for path, record in [("/a.rio?signature=%41%2f", b"signed"), ("/café b.rio", b"typed")][::step]:
        assert list(recordio.open(server.url + path)) == [record]


def test_an_error_page_with_status_200_is_never_skipped_as_damage(server):
    server.offer("/a.rio", [b"one"])
    dataset = recordio.open(f"{server.url}/a.rio", on_error="skip")
    server.files.clear()
    with pytest.raises(OSError, match="a web page"):
        list(dataset)
