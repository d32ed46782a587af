"""Ranges over HTTP, on kept connections.

fsspec reads on one event loop and copies each byte several times. Here each thread receives
straight into its block.
"""

import base64
import errno
import functools
import http.client
import io
import os
import re
import socket
import ssl
import string
import struct
import time
import urllib.request
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from ._sources import name_of, replaced

TIMEOUT = 60
PAUSES = (0, 0.5, 2, 8)  # Before each new try of a request that made no progress.
LARGEST_WITHOUT_RANGES = 256 << 20
ERRNOS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}


def _origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def _login(header: str, url: SplitResult) -> dict[str, str]:
    pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return {header: f"Basic {base64.b64encode(pair.encode()).decode()}"} if pair != ":" else {}


def _parse(text: str, what: str) -> SplitResult:
    with suppress(ValueError):  # Its message may quote a password.
        url = urlsplit(text)
        scheme, host, _ = _origin(url)
        if scheme in ("http", "https") and re.fullmatch(r"[^\x00-\x20\x7f]+", host):
            return url
    raise ValueError(f"{what} is not a valid HTTP URL; a password's punctuation needs %-escapes")


class _Socket(socket.socket):
    """It blocks, and the kernel keeps the time, so that a body takes one call without the GIL."""

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        # A buffered reader asks for more than its buffer only when it wants all of that.
        whole = socket.MSG_WAITALL if len(buffer) > io.DEFAULT_BUFFER_SIZE else 0
        try:
            return super().recv_into(buffer, nbytes, flags | whole)
        except BlockingIOError:
            raise TimeoutError("timed out") from None


class _PlainConnection(http.client.HTTPConnection):
    def connect(self) -> None:
        super().connect()
        self.sock = _Socket(fileno=self.sock.detach())
        self.sock.setblocking(True)
        limit = struct.pack("ll", *divmod(int(TIMEOUT * 1e6), 10**6))
        for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
            self.sock.setsockopt(socket.SOL_SOCKET, option, limit)


class _Route:
    """The way to one URL, by the proxy that the environment names, and its idle connections."""

    def __init__(self, url: SplitResult, headers: Mapping[str, str]) -> None:
        self.url, self.headers = url, _login("Authorization", url) | dict(headers)
        self.idle: deque[http.client.HTTPConnection] = deque()
        self.process = os.getpid()
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self.target = quote(target, safe=string.punctuation)
        place, proxies = url.netloc.rpartition("@")[2], urllib.request.getproxies()
        proxy, self.proxy = proxies.get(url.scheme) or proxies.get("all"), None
        if proxy and not urllib.request.proxy_bypass(place):
            self.proxy = _parse(proxy if "://" in proxy else f"http://{proxy}", "the proxy")
            if self.proxy.scheme != "http":
                raise ValueError("only an http:// proxy is supported")
            if url.scheme == "http":
                self.target = f"http://{place}{self.target}"
                self.headers |= _login("Proxy-Authorization", self.proxy)

    @functools.cached_property
    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def connection(self, fresh: bool) -> http.client.HTTPConnection:
        if self.process != os.getpid():
            self.close()
            self.process = os.getpid()
        with suppress(IndexError):
            if not fresh:
                return self.idle.pop()
        _, host, port = _origin(self.proxy or self.url)
        if self.url.scheme == "http":
            return _PlainConnection(host, port, timeout=TIMEOUT)
        made = http.client.HTTPSConnection(host, port, timeout=TIMEOUT, context=self.tls)
        if self.proxy:
            made.set_tunnel(*_origin(self.url)[1:], _login("Proxy-Authorization", self.proxy))
        return made

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self.idle.pop().close()

    __del__ = close

    @contextmanager
    def get(self, first: int, last: int, fresh: bool) -> Iterator[http.client.HTTPResponse]:
        connection, reusable = self.connection(fresh), False
        headers = {"User-Agent": "claes", **self.headers, "Range": f"bytes={first}-{last}"}
        try:
            connection.request("GET", self.target, headers=headers)
            with connection.getresponse() as response:
                yield response
                reusable = response.length == 0
        finally:
            if reusable:
                self.idle.append(connection)
            else:
                connection.close()


class HttpStore:
    connections = 16

    def __init__(self, url: str, headers: Mapping[str, str]) -> None:
        self._name, self._headers = name_of(url), dict(headers)
        for name, value in headers.items():
            if re.search(r"[\r\n]", value):  # http.client would quote the token.
                raise ValueError(f"the header {name} has a line end in it")
        self._first = self._route = _Route(_parse(url, self._name), headers)
        self._whole: memoryview | None = None
        self._version: tuple[str | None, ...] = ()  # By the latest answer.
        self.size = -1
        self.read(0, memoryview(bytearray(1)))

    def _error(self, number: int, text: str) -> OSError:
        return OSError(number, text, self._name)

    @contextmanager
    def _get(self, first: int, last: int, fresh: bool) -> Iterator[http.client.HTTPResponse]:
        """Follows redirects, and keeps to where they led until that fails, as signed URLs do."""
        route = kept = self._route
        for _ in range(20):
            with route.get(first, last, fresh) as response:
                location = response.getheader("Location")
                if response.status in (301, 302, 303, 307, 308) and location:
                    location = quote(location, safe=string.punctuation, encoding="latin-1")
                    url = _parse(urljoin(route.url.geturl(), location), "the redirect's target")
                    same = _origin(url) == _origin(self._first.url)
                    login = _login("Authorization", self._first.url)
                    route = _Route(url, login | self._headers if same else {})
                elif response.status >= 400 and route is kept is not self._first:
                    route = self._first
                else:
                    self._route = route
                    yield response
                    return
        raise self._error(errno.ELOOP, "the server redirects too often")

    def _keep_whole(self, response: http.client.HTTPResponse) -> None:
        """For a server that ignores ranges."""
        if self.size < 0 and (response.length or 0) <= LARGEST_WITHOUT_RANGES:
            sized = response.length is not None
            data = response.read(None if sized else LARGEST_WITHOUT_RANGES + 1)
            if len(data) <= LARGEST_WITHOUT_RANGES:
                self._whole, self.size = memoryview(data), len(data)
                return
        raise self._error(errno.ESPIPE, "the server does not serve ranges; download the file")

    def _receive(self, offset: int, out: memoryview, fresh: bool) -> int:
        """Makes one request, and returns how many bytes came."""
        with self._get(offset, offset + len(out) - 1, fresh) as response:
            status = response.status
            if status == 416 and self.size < 0:
                self._whole, self.size = memoryview(b""), 0
                return len(out)
            if status == 416 or (status == 200 and response.length == 0 < self.size):
                raise replaced(self._name)
            if status not in (200, 206):
                passing = status in (408, 429, 500, 502, 503, 504)
                number = errno.ECONNABORTED if passing else ERRNOS.get(status, errno.EIO)
                reason = http.client.responses.get(status, "")
                raise self._error(number, f"the server answered {status} {reason}")
            if status == 200:
                if offset > 0 or len(out) != self.size:
                    self._keep_whole(response)
                    return len(out)
                return response.readinto(out)
            found = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.getheader("Content-Range", ""))
            if not found or int(found[1]) != offset:
                raise self._error(errno.EPROTO, "the server sent another range, or not the size")
            if self.size not in (-1, int(found[2])):
                raise replaced(self._name)
            self.size = int(found[2])
            self._version = response.getheader("ETag"), response.getheader("Last-Modified")
            return response.readinto(out)

    def read(self, offset: int, out: memoryview) -> None:
        if self._whole is not None:
            out[:] = self._whole[offset : offset + len(out)]
            return
        pauses, fresh = iter(PAUSES), False
        while out:
            got, failure = 0, self._error(errno.ECONNRESET, "the connection was cut")
            try:
                got = self._receive(offset, out, fresh)
            except http.client.HTTPException as error:  # Its text is the server's.
                failure.strerror = f"the connection was cut or garbled ({type(error).__name__})"
            except (ConnectionError, TimeoutError, ssl.SSLEOFError) as error:
                failure = self._error(error.errno or errno.ETIMEDOUT, error.strerror or str(error))
                if self.size < 0 and isinstance(error, ConnectionRefusedError | TimeoutError):
                    pauses = iter(())
            except OSError as error:
                if error.filename is None:
                    error.add_note(f"While reading {self._name}")
                raise
            fresh = not got  # Other threads may leave connections that the server has closed.
            if got:
                offset, out, pauses = offset + got, out[got:], iter(PAUSES)
            elif (pause := next(pauses, None)) is None:
                raise failure
            else:
                self._route.close()  # The server may have closed the idle ones too.
                time.sleep(pause)

    def version(self) -> tuple[object, ...]:
        self.read(0, memoryview(bytearray(min(1, self.size))))
        return self.size, *self._version

    def close(self) -> None:
        self._first.close()
        self._route.close()
