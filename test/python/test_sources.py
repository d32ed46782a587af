"""File objects and URLs as sources."""

import ctypes
import errno
import gc
import io
import os
import pickle
import random
import ssl
import subprocess
import threading
import traceback
import unittest
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import servers
from support import KEY, MIB, Case, ctrl_c, needs, noise, python, safetensors, stalled, tensor

import claes
from claes import _prefetch, _put
from claes._fill import Span, fill
from claes._input import Input
from claes._library import interruptible
from claes._sealed import Sealed
from claes._sources import name_of

DATA = noise(3 * MIB + 5)
WHOLE = [(0, len(DATA), 1, 0)]
BY_FSSPEC = {"client_kwargs": {"trust_env": False}}


def filled(source, spans=WHOLE, progress=None, **options):
    outs = [ctypes.create_string_buffer(size * rows) for _, size, rows, _ in spans]
    places = zip(spans, map(ctypes.addressof, outs), strict=True)
    with closing(Sealed(source, KEY, None, b"", options)) as sealed:
        fill(sealed, [Span(*s[:2], address, *s[2:]) for s, address in places], None, progress)
    return b"".join(out.raw for out in outs)


class SourceCase(Case):
    def setUp(self):
        super().setUp()
        self.path = self.seal(DATA)
        self.sealed = self.path.read_bytes()
        sizes = {"BLOCK": MIB // 4, "AHEAD": MIB, "BEHIND": 4 * MIB}
        self.enterContext(mock.patch.multiple(_prefetch, **sizes))
        self.enterContext(mock.patch("claes._files.BLOCK", sizes["BLOCK"]))
        self.enterContext(mock.patch("claes._http.PAUSES", (0, 0)))
        kept = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        kept = {k: v for k, v in kept.items() if not k.startswith("AWS_")}
        kept |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        kept["AWS_EC2_METADATA_DISABLED"] = "true"
        self.enterContext(mock.patch.dict(os.environ, kept, clear=True))

    def check_ranges(self, source, **options):
        chance = random.Random(1)
        self.assert_same(filled(source, **options), DATA)
        with claes.open(source, KEY, "rb", storage_options=options) as file:
            for _ in range(12):
                start = file.seek(chance.choice([file.tell(), chance.randrange(len(DATA))]))
                size = chance.choice([1, 20000, MIB])
                self.assert_same(file.read(size), DATA[start : start + size])

    def check_replacement(self, source, put, **options):
        for other in DATA, DATA[:MIB], DATA + DATA:
            put(self.sealed)
            with claes.open(source, KEY, storage_options=options) as file:
                put(self.seal(other).read_bytes())
                file.seek(2 * MIB)
                with self.assertRaisesRegex(OSError, "was replaced") as caught:
                    file.read(9)
                self.assertEqual(caught.exception.errno, errno.ESTALE)

    def check_sealing(self, source, put, **options):
        """The other text differs only past its first block, and comes during the read."""
        put(DATA)
        claes.seal_file(source, out := io.BytesIO(), KEY, storage_options=options)
        self.assert_same(filled(out), DATA)
        others, out = [DATA[:MIB] + DATA[MIB:][::-1]], io.BytesIO()
        options = {"storage_options": options, "progress": lambda *_: others and put(others.pop())}
        with mock.patch("claes._files.put", self.reporting_put):
            self.assertRaisesRegex(
                OSError, "replaced", claes.seal_file, source, out, KEY, **options
            )
        self.assertRaises(claes.DamagedError, lambda: claes.open(out, KEY).read())

    @staticmethod
    def reporting_put(sealing, pieces, last, gpu=None, progress=None):
        _put.put(sealing, pieces, last)
        if progress:
            progress(0)

    def write_later(self, path, data):
        """As if some seconds after the last time."""
        path.write_bytes(data)
        self.clock = getattr(self, "clock", 0) + 9
        os.utime(path, (self.clock, self.clock))

    def check_tensors(self, source, put, **options):
        tensors = {"a": tensor("F32", 300, 1000), "b": tensor("U8", 7)}
        put(self.seal(safetensors(tensors)).read_bytes())
        got = claes.load_file(source, KEY, framework="numpy", storage_options=options)
        for name, (_, _, data) in tensors.items():
            self.assert_same(got[name].tobytes(), data)


class FileObjects(SourceCase):
    def test_ranges(self):
        self.check_ranges(io.BytesIO(self.sealed))
        with open(self.path, "rb") as file:
            self.check_ranges(file)
            self.assertFalse(file.closed)

    def test_short_reads_are_continued(self):
        inner = io.BytesIO(self.sealed)

        class Short(io.RawIOBase):
            seek, tell, seekable = inner.seek, inner.tell, inner.seekable

            def read(self, size):
                return inner.read(min(size, 999))

        self.check_ranges(Short())

    def test_threads_share_one(self):
        source = io.BytesIO(self.sealed)
        with ThreadPoolExecutor(4) as pool:
            self.assert_same(set(pool.map(filled, [source] * 8)), {DATA})

    def test_its_exception_is_raised_as_it_is_and_is_not_kept(self):
        class Failing(io.BytesIO):
            def readinto(self, out):
                if error and MIB < self.tell() < 2 * MIB:
                    raise error
                return super().readinto(out)

        for error in KeyError("mine"), OSError(errno.EIO, "mine"):
            text, file = str(error), claes.open(Failing(self.sealed), KEY)
            for read in file.read, lambda: filled(Failing(self.sealed)):
                with self.assertRaises(type(error)) as caught:
                    read()
                self.assertIs(caught.exception, error)
                self.assertEqual(str(error), text)
        error = None
        file.seek(0)
        self.assert_same(file.read(), DATA)

    def test_replacement(self):
        self.check_replacement(source := io.BytesIO(), source.__init__)

    def test_sealing_one_that_changes(self):
        with open(self.path, "rb") as file:
            self.check_sealing(file, partial(self.write_later, self.path))

    def test_sealing_wipes_its_blocks(self):
        rooms = []

        class Watched(io.BytesIO):
            def readinto(self, out):
                rooms.append(out.obj)
                return super().readinto(out)

        claes.seal_file(Watched(DATA), io.BytesIO(), KEY)
        for thread in threading.enumerate():
            if thread.name == "claes fetch":
                thread.join(60)
        self.assertGreater(len(rooms), 12)
        self.assertFalse(any(bytes(room).strip(b"\0") for room in rooms))

    def test_most_reads_do_not_enter_python(self):
        source = Input(io.BytesIO(DATA))
        read = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p, ctypes.c_uint64] * 2)
        read, out = read(source.record.read), ctypes.create_string_buffer(3 * MIB)
        with (
            source.blocks.expecting([(0, len(DATA))]),
            mock.patch.object(source, "_serve", wraps=source._serve) as serve,
        ):
            for at in range(0, len(out), 4096):
                part = (ctypes.c_size_t * 2)(ctypes.addressof(out) + at, 4096)
                self.assertEqual(read(source.record.object, at, part, 1), 0)
        self.assert_same(out.raw, DATA[: len(out)])
        self.assertIn(serve.call_count, range(12, 40))  # Of 768 reads in 12 blocks.

    def test_a_cancelled_call_frees_its_caller_s_tensors_at_once(self):
        def caller(held):
            with interruptible(lambda _: 1 / 0) as interrupt:
                self.assertFalse(interrupt.may_go_on())
                raise claes.Error("cancelled")

        gc.disable()
        self.addCleanup(gc.enable)
        alive = weakref.ref(held := io.BytesIO())
        with suppress(ZeroDivisionError):
            caller(held)
        del held
        self.assertIsNone(alive())

    def test_bad_sources(self):
        damaged = io.BytesIO(self.sealed[:MIB] + bytes(16) + self.sealed[MIB + 16 :])
        file = claes.open(damaged, KEY)
        self.assertRaisesRegex(claes.DamagedError, "^the file object", file.read)
        self.assertRaises(claes.DamagedError, claes.open, io.BytesIO(), KEY)
        self.assertRaisesRegex(TypeError, "as text", claes.open, io.StringIO(), KEY)
        self.assertRaisesRegex(TypeError, "not int", claes.open, 5, KEY)
        self.assertRaisesRegex(OSError, "cannot seek", claes.open, io.RawIOBase(), KEY)
        self.assertRaisesRegex(ValueError, "mode", claes.open, self.path, KEY, "r")
        self.assertRaisesRegex(ValueError, "for a URL", filled, self.path, anon=True)

    def test_it_reads_what_wb_wrote(self):
        with claes.open(target := io.BytesIO(), KEY, "wb") as file:
            file.write(DATA)
        self.assert_same(claes.open(target, KEY).read(), DATA)

    def test_pickling_says_what_to_do(self):
        with claes.open(self.path, KEY) as file:
            self.assertRaisesRegex(TypeError, "DataLoader.*claes.open", pickle.dumps, file)

    @needs("mypy", "numpy")
    def test_type_checkers_take_it_as_a_binary_file(self):
        (program := self.folder / "program.py").write_text("""
import os, tarfile, typing, claes, numpy
with claes.open("name", b"") as file:
    one: typing.IO[bytes] = file
    other: typing.BinaryIO = file
    for_torch_load: str | os.PathLike[str] | typing.IO[bytes] = file
    numpy.load(file), tarfile.open(fileobj=file), file.size
    claes.open(one, b""), claes.open(file, b""), claes.open(open("name", "rb"), b"")
""")
        (self.folder / "claes").symlink_to(Path(claes.__file__).parent)
        (config := self.folder / "mypy.ini").write_text(
            "[mypy]\nfollow_imports = silent\ncache_dir = /dev/null\n"
            "[mypy-torch.*]\nfollow_imports = skip\n"
        )
        result = python("-m", "mypy", "--strict", "--config-file", config, program)
        self.assertEqual(result.returncode, 0, result.stdout)


class Http(SourceCase):
    def setUp(self):
        super().setUp()
        self.server = self.enterContext(servers.scripted(self.sealed))
        self.url = self.server.url

    def test_blocks_are_fetched_once_and_side_by_side(self):
        together = threading.Barrier(3, timeout=60)

        def hook(request):
            if request.last - request.first > 99999 and request.first < 600000:
                together.wait()

        self.server.hook, seen = hook, []
        self.assert_same(filled(self.url, progress=lambda *done: seen.append(done)), DATA)
        self.assertEqual(seen[-1], (len(DATA), len(DATA)))
        self.assertLess(sum(self.server.sizes), 1.01 * len(DATA))
        self.assertLess(len(self.server.sizes), 18)

    def test_only_wanted_rows_are_fetched(self):
        rows = b"".join(DATA[9 + row * MIB :][:100] for row in range(3))
        self.assert_same(filled(self.url, [(9, 100, 3, MIB)]), rows)
        self.assertLess(sum(self.server.sizes), 60000)

    def test_small_reads_in_sequence_make_few_requests(self):
        with claes.open(self.url, KEY) as file:
            self.assert_same(first := file.read(5000), DATA[:5000])
            self.assertLess(sum(self.server.sizes), 20000)
            self.assert_same(first + b"".join(iter(lambda: file.read(5000), b"")), DATA)
        self.assertLess(len(self.server.sizes), 30)
        self.assertLess(sum(self.server.sizes), 1.01 * len(DATA))

    def test_cut_connections_are_survived_or_reported(self):
        self.server.hook = lambda request: request.serve(cut=100000)
        self.check_ranges(self.url)
        self.server.hook = lambda request: MIB < request.first < 2 * MIB and request.serve(cut=0)
        self.assertRaisesRegex(ConnectionError, f"was cut.*{self.url}", filled, self.url)

    def test_a_silent_server_times_out(self):
        self.addCleanup((go := threading.Event()).set)
        self.server.hook = lambda request: request.serve(cut=0) and go.wait()
        with mock.patch("claes._http.TIMEOUT", 0.05):
            self.assertRaises(TimeoutError, filled, self.url)

    def test_a_busy_server_is_asked_again(self):
        self.server.hook = lambda request: len(self.server.sizes) == 2 and request.answer(503)
        self.assert_same(filled(self.url), DATA)

    def test_replacement(self):
        self.check_replacement(self.url, lambda data: setattr(self.server, "data", data))

    def test_a_server_that_ignores_ranges(self):
        self.server.hook = lambda request: request.answer(200, self.sealed)
        self.check_ranges(self.url)
        self.assertEqual(len(self.server.sizes), 2)
        with mock.patch("claes._http.LARGEST_WITHOUT_RANGES", MIB):
            self.assertRaisesRegex(OSError, "does not serve ranges", filled, self.url)

    def test_redirects_keep_credentials_from_other_servers_and_may_expire(self):
        other, seen = self.enterContext(servers.scripted(self.sealed)), set()

        def signed(request):
            seen.add(request.headers["Authorization"])
            return len(other.sizes) == 3 and request.answer(403)

        other.hook = signed
        self.server.hook = lambda request: request.answer(
            302 if request.headers["Authorization"] == "Basic YTpi" else 401, Location=other.url
        )
        self.assert_same(filled(self.url.replace("//", "//a:b@")), DATA)
        self.assert_same(filled(self.url, headers={"Authorization": "Basic YTpi"}), DATA)
        self.assertEqual((seen, len(self.server.sizes)), ({None}, 3))
        self.assertRaises(PermissionError, filled, self.url)

    def test_a_proxy(self):
        proxy = self.enterContext(servers.scripted(self.sealed))
        proxy.hook = lambda request: request.path != self.url and request.answer(400)
        os.environ["http_proxy"] = proxy.url
        self.assert_same(filled(self.url), DATA)
        self.assertEqual(self.server.sizes, [])

    def test_certificates_are_verified(self):
        pem, tls = self.folder / "pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=a"
        more = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem
        subprocess.run([*command.split(), *more], check=True, capture_output=True)
        tls.load_cert_chain(pem)
        url = self.enterContext(servers.scripted(self.sealed, tls)).url
        self.assertRaises(ssl.SSLCertVerificationError, filled, url)
        os.environ["SSL_CERT_FILE"] = str(pem)
        self.assert_same(filled(url), DATA)

    def check_secrets(self, **options):
        url = self.url.replace("//", "//me:hush@") + "?signature=hush"
        for key, hook in (
            (KEY[::-1], lambda request: False),
            (KEY, lambda request: request.answer(404)),
            (KEY, lambda request: request.first > MIB and request.answer(403)),
            (KEY, lambda request: request.answer(302, Location="/file?signature=hush")),
        ):
            self.server.hook = hook
            with self.assertRaises((OSError, claes.WrongKeyError)) as caught:
                claes.open(url, key, **options)
            text = "".join(traceback.format_exception(caught.exception))
            self.assertNotIn("hush", text)
            self.assertIn(self.url, text)

    def test_errors_hold_no_secrets(self):
        self.check_secrets()
        for url, name in {
            "ftp://me:a/b@c@host/file": "ftp://host/file",
            "https://host:80/a@b?c=d@e": "https://host:80/a@b",
            "zip://a::https://me:b@host/c?d": "zip://a::https://host/c",
        }.items():
            self.assertEqual(name_of(url), name)

    @needs("fsspec", "aiohttp")
    def test_through_fsspec(self):
        self.check_ranges(self.url, **BY_FSSPEC)
        self.check_secrets(storage_options=BY_FSSPEC)
        self.server.hook = lambda request: request.answer(200, self.sealed)
        self.assertRaisesRegex(ValueError, "range requests", filled, self.url, **BY_FSSPEC)

    def test_ctrl_c_stops_a_stalled_fetch(self):
        held, go = threading.Event(), threading.Event()
        self.addCleanup(go.set)
        self.server.hook = lambda request: (
            MIB < request.first < 2 * MIB and (held.set() or not go.wait())
        )

        def waiting():  # A request of the first read may be held before the second begins.
            return held.is_set() and stalled()

        file = claes.open(self.url, KEY)
        for read in lambda: filled(self.url), file.read:
            held.clear()
            with ctrl_c(waiting, rescue=go.set), self.assertRaises(KeyboardInterrupt):
                read()
        go.set()
        file.seek(0)
        self.assert_same(file.read(), DATA)

    def test_a_forked_child_has_its_own_connections(self):
        program = f"""
import claes, os, sys
file = claes.open(sys.argv[1], {KEY!r})
data = file.read()
child = os.fork()
file.seek(0)
assert file.read() == data
sys.exit(child and os.waitstatus_to_exitcode(os.wait()[1]))
"""
        result = python("-c", program, self.url)
        self.assertEqual(result.returncode, 0, result.stderr)


@needs("numpy")
class Servers(SourceCase):
    def check(self, url, put, **options):
        self.assertRaises(FileNotFoundError, filled, url, **options)
        put(self.sealed)
        self.check_ranges(url, **options)
        self.check_replacement(url, put, **options)
        self.check_tensors(url, put, **options)
        with mock.patch.object(_prefetch, "AHEAD", MIB // 16):  # No fetch meets a half-made file.
            self.check_sealing(url, put, **options)

    @unittest.skipUnless(servers.NGINX, "needs nginx")
    def test_nginx(self):
        url = self.enterContext(servers.nginx(self.folder))
        self.check(f"{url}/a é", partial(self.write_later, self.folder / "a é"))

    @needs("s3fs", "moto", "flask", "flask_cors")
    def test_s3(self):
        import s3fs

        options = self.enterContext(servers.s3())
        system = s3fs.S3FileSystem(**options, skip_instance_cache=True)
        system.mkdir("bucket")
        self.check("s3://bucket/file", lambda data: system.pipe("bucket/file", data), **options)

    @needs("fsspec")
    def test_a_file_system_for_one_thread(self):
        self.check(f"file://{self.folder}/other", partial(self.write_later, self.folder / "other"))
