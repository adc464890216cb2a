import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from paddle_data import small_files

from demitasse.data import downloads


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[name]
        self.send_response(200)
        if self.server.tells_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.server.breaks -= 1
        self.wfile.write(body if self.server.breaks < 0 else body[: len(body) // 2])

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def listener():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.address = f"http://127.0.0.1:{server.server_port}/"
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture(autouse=True)
def server(listener, monkeypatch):
    """Every address leads to this local server. It has `files`, and cuts off the first `breaks` that it sends."""
    listener.files, listener.requests, listener.breaks, listener.tells_length = {}, [], 0, True
    receive = downloads._receive

    def receive_locally(address, *more):
        receive(listener.address + address.rpartition("/")[2].rpartition("%2F")[2], *more)

    monkeypatch.setattr(downloads, "_receive", receive_locally)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return listener


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The folder of the data sets, which is empty, as is the user's."""
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "user"))
    monkeypatch.setenv("DEMITASSE_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "data"


@pytest.fixture
def put(home):
    return lambda files: small_files.write(home, files)


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    small_files.write_all(folder)
    return folder


@pytest.fixture
def small(small_folder, home, monkeypatch):
    """All the data sets are there. Do not change them."""
    monkeypatch.setenv("DEMITASSE_DATA", str(small_folder))
    return small_folder
