"""The parts of other libraries that we use though they aren't public. An upgrade may break them."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from support.remote_fixtures import remote  # noqa: F401
from support.scripts import run_script

from recordio.storage.store import Store
from recordio.storage.urls import Url


def test_zstandard_gives_the_addresses_that_the_engine_calls():
    from zstandard._cffi import ffi, lib

    for name in (
        "ZSTD_createDCtx", "ZSTD_freeDCtx", "ZSTD_createDDict", "ZSTD_freeDDict",
        "ZSTD_getFrameContentSize", "ZSTD_decompress_usingDDict",
    ):  # fmt: skip
        assert int(ffi.cast("uintptr_t", ffi.addressof(lib, name)))


def test_the_clients_of_s3fs_and_of_the_web_are_closed_at_exit(remote, tmp_path):  # noqa: F811
    remote.fill([b"a"])
    code = f"""
        import atexit, gc

        @atexit.register  # before the library's own, so that it runs after that
        def count_sessions():
            import aiohttp
            found = [o for o in gc.get_objects() if type(o) is aiohttp.ClientSession]
            print(sum(not session.closed for session in found))

        import recordio
        recordio.open({remote.url!r}, storage_options={remote.options!r})[0]
        recordio.open({remote.web!r})[0]
        count_sessions()
    """
    assert run_script(code, tmp_path).split() == ["2", "0"]


class _OneObject(BaseHTTPRequestHandler):
    """Accepts an upload only on the condition that the object is at generation 7."""

    def do_POST(self):
        target, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"]))
        query = dict(parse_qsl(target.query))
        self.server.seen.append((target.path, query["name"], body))
        self.send_response(200 if query["ifGenerationMatch"] == "7" else 412)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *arguments):
        pass


def test_gcsfs_sends_our_conditional_write():
    with ThreadingHTTPServer(("127.0.0.1", 0), _OneObject) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        store = Store({"token": "anon", "endpoint_url": f"http://127.0.0.1:{server.server_port}"})
        url = Url.parse("gs://bucket/data/index.json")
        try:
            assert [store.replace(url, b"new", version) for version in (7, None)] == [True, False]
        finally:
            server.shutdown()
    assert server.seen == [("/upload/storage/v1/b/bucket/o", "data/index.json", b"new")] * 2
