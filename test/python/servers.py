"""Servers on loopback, for the tests of URLs."""

import contextlib
import http.server
import os
import re
import shutil
import socket
import subprocess
import threading
import time

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves `server.data`, unless `server.hook(handler)` says that it has answered."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", cut=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])
        self.close_connection = cut is not None
        return True

    def serve(self, cut=None):
        data = self.server.data
        if "Range" not in self.headers:
            return self.answer(200, data)
        if not (body := data[self.first : self.last + 1]):
            return self.answer(416)
        where = f"bytes {self.first}-{self.first + len(body) - 1}/{len(data)}"
        return self.answer(206, body, cut, Content_Range=where)

    def do_GET(self):
        self.first, self.last = map(int, re.findall(r"\d+", self.headers.get("Range", "0-0")))
        self.server.sizes.append(self.last + 1 - self.first)
        if not self.server.hook(self):
            self.serve()

    do_HEAD = do_GET


@contextlib.contextmanager
def scripted(data, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket.listen(64)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.data, server.sizes, server.hook = data, [], lambda _: False
        server.handle_error = lambda *_: None
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/file"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def nginx(folder):
    """Gives the folder's URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; log_not_found off; sendfile on;
            {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; root "{folder}"; }}
        }}""")
    with subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            while not (folder / "nginx.pid").exists():  # It is written once the port is open.
                assert process.poll() is None, "nginx did not start"
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextlib.contextmanager
def s3():
    """Gives its `storage_options`."""
    import logging

    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield {
            "key": "dummy",
            "secret": "dummy",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "us-west-2"},
        }
    finally:
        server.stop()
