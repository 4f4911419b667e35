"""Places for remote files: a web server and an S3 server on loopback, and a file system in memory."""

import gzip
import io
import os
import re
import threading
import traceback
import uuid
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import pytest

from tests.optional import optional

KEY = "AKIAMADEUPKEY0000000"
SECRET = "made-up-secret-7f3a9c"
TOKEN = "made-up-token-51d2e8"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_HEAD(self):
        self._answer(403, b"")  # as a URL that is signed for GET gives

    def do_GET(self):
        web = self.server
        raw, _, query = self.path.partition("?")
        name = unquote(raw)[1:]
        web.requests.append(name)
        web.before(name)
        below = {
            re.match(r"[^/]*/?", each[len(name) :])[0] for each in list(web.files) if each.startswith(name)
        }
        if query != web.query or self.headers.get("Authorization") != web.authorization:
            self._answer(403, self.path.encode())
        elif web.status(name):
            self._answer(web.status(name), self.path.encode())
        elif name in web.files:
            self._send(web.files[name])
        elif name[-1:] in ("", "/") and below:
            links = "".join(f'<a href="{each}">' for each in ("../", "?C=N", *map(quote, below)))
            self._answer(200, links.encode(), {"Content-Type": "text/html"})
        elif "/" in below:
            self._answer(301, b"", {"Location": raw + "/"})
        else:
            self._answer(404, b"")

    def _send(self, data):
        web = self.server
        headers = {"ETag": f'"{web.version(data)}"', **web.headers}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (web.ranges and wanted):
            self._answer(200, data, headers)
        elif int(wanted[1]) >= len(data):
            self._answer(416, b"")
        else:
            start = int(wanted[1])
            body = data[start : int(wanted[2]) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(data)}"
            self._answer(206, body, headers)

    def _answer(self, status, body, headers=None):
        web = self.server
        framing = web.framing if status == 200 else "length"
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if framing == "length":
            self.send_header("Content-Length", len(body))
        if framing == "chunks":
            self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        sent = web.cut(body)
        web.sent += len(sent)
        is_whole = len(sent) == len(body)
        self.close_connection = not is_whole or framing == "none"
        if framing == "chunks":
            sent = b"%x\r\n%b\r\n" % (len(sent), sent) + b"0\r\n\r\n" * is_whole
        self.wfile.write(sent)


class Web(ThreadingHTTPServer):
    """A test sets its attributes to make it behave as some real server does, or fail."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.options = None
        self.files = {}
        self.requests = []
        self.sent = 0
        self.ranges = True
        self.framing = "length"
        self.headers = {}
        self.query = ""
        self.authorization = None
        self.version = hash
        self.before = lambda name: None
        self.status = lambda name: None
        self.cut = lambda body: body

    def put(self, name, data):
        self.files[name] = data
        return f"{self.root}/{quote(name)}"


@pytest.fixture
def web():
    optional("aiohttp").ClientSession  # noqa: B018
    with Web() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Memory:
    options = None

    def __init__(self, system, root):
        self.system = system
        self.root = root

    def put(self, name, data):
        self.system.pipe_file(f"{self.root}/{name}", data)
        return f"{self.root}/{name}"


@pytest.fixture
def memory():
    import fsspec

    place = Memory(fsspec.filesystem("memory"), f"memory://{uuid.uuid4().hex}")
    yield place
    with suppress(FileNotFoundError):
        place.system.rm(place.root, recursive=True)


@pytest.fixture
def mock():
    """A file system with only the methods that fsspec requires. It records the requests."""
    import fsspec
    from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

    class Place:
        root = "mock://bucket"
        options = None

        def __init__(self):
            self.files = {}
            self.requests = []
            self.sent = 0
            self.before = lambda kind, path: None
            self.cut = lambda body: body

        def put(self, name, data):
            self.files[f"bucket/{name}"] = data
            return f"{self.root}/{name}"

        def note(self, kind, path):
            self.requests.append((kind, path))
            self.before(kind, path)

    place = Place()

    class File(AbstractBufferedFile):
        def _fetch_range(self, start, end):
            place.note("read", self.path)
            body = place.cut(place.files[self.path][start:end])
            place.sent += len(body)
            return body

    def described(path):
        if path in place.files:
            data = place.files[path]
            return {"name": path, "type": "file", "size": len(data), "ETag": str(hash(data))}
        if any(name.startswith(f"{path}/") for name in place.files):
            return {"name": path, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    class System(AbstractFileSystem):
        protocol = "mock"

        def info(self, path, **_):
            place.note("info", path)
            return described(path)

        def ls(self, path, detail=True, **_):
            place.note("ls", path)
            described(path)
            names = {
                name[len(path) + 1 :].split("/")[0] for name in place.files if name.startswith(f"{path}/")
            }
            return [described(f"{path}/{name}") for name in names]

        def _open(self, path, mode="rb", **options):
            return File(self, path, mode, size=len(place.files[path]), **options)

    fsspec.register_implementation("mock", System, clobber=True)
    return place


@contextmanager
def s3_server():
    """Give the options that lead a client to a new server, and nowhere else."""
    server = optional("moto.server").ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    try:
        yield {
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "key": KEY,
            "secret": SECRET,
            "token": TOKEN,
            "client_kwargs": {"region_name": "us-east-1"},
        }
    finally:
        server.stop()
        server._server.server_close()


@pytest.fixture(scope="module")
def s3_options():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.delenv("AWS_PROFILE", raising=False)
        with s3_server() as options:
            yield options


@pytest.fixture
def s3(s3_options):
    system = optional("s3fs").S3FileSystem(**s3_options, skip_instance_cache=True)
    place = Memory(system, f"s3://{uuid.uuid4().hex}")
    place.options = s3_options
    system.call_s3("create_bucket", Bucket=place.root.removeprefix("s3://"))
    return place


@pytest.fixture
def place(request):
    """The place whose fixture a test names as a parameter."""
    return request.getfixturevalue(request.param)


def saved(frame, name, **options):
    """Return the bytes of a frame, in the format and the packing that a file's name gives."""
    stem, _, ending = name.rpartition(".")
    buffer = io.BytesIO()
    if ending == "gz":
        return gzip.compress(saved(frame, stem), 1)
    if ending == "zip":
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(stem, saved(frame, stem))
    elif ending == "dta":
        frame.to_stata(buffer, write_index=False, version=118)
    elif ending == "feather":
        frame.reset_index(drop=True).to_feather(buffer, **options)
    elif ending == "csv":
        frame.to_csv(buffer, index=False)
    else:
        frame.to_parquet(buffer, index=False, **options)
    return buffer.getvalue()


def told(error):
    """Return all that an error could show, even of the causes that it suppresses."""
    if error is None:
        return ""
    own = "".join(traceback.format_exception(error)) + repr(error.args) + repr(vars(error))
    return own + told(error.__cause__) + told(error.__context__)


def assert_no_secret(*texts):
    for text in texts:
        assert not [secret for secret in (KEY, SECRET, TOKEN) if secret in text], text
