"""What -in and -out may name, and what becomes of an existing output."""

import os
import re
import shutil
import stat
import struct
from pathlib import Path

from harness import BUILD, CHUNK, CTR, ECB, PASSWORD, Case, data


class FileCase(Case):
    def setUp(self):
        super().setUp()
        Path("in").write_bytes(data(100))
        Path("out").write_bytes(b"old" * 100)
        self.expected = self.openssl(*CTR, "-in", "in")

    def encrypt_to(self, path, **options):
        self.claes(*CTR, "-in", "in", "-out", path, **options)
        self.same(Path(path).read_bytes(), self.expected)
        self.assertEqual(list(Path().rglob(".claes*")), [])


class Streams(FileCase):
    def test_dash_is_a_standard_stream(self):
        self.same(self.claes(*CTR, "-in", "-", "-out", "-", input=data(100)), self.expected)

    def test_a_slow_pipe_flows(self):
        whole = self.openssl(*ECB, input=data(100))
        child = self.start(*ECB, "-d")
        child.stdin.write(whole[:37])
        child.stdin.flush()
        self.same(os.read(child.stdout.fileno(), 100), data(100)[:32])
        self.same(child.communicate(whole[37:])[0], data(100)[32:])
        self.assertEqual(child.returncode, 0)

    def test_standard_input_starts_where_it_stands(self):
        Path("in").write_bytes(b"skipped" + data(2 * CHUNK))
        with open("in", "rb", buffering=0) as source:
            source.read(7)
            self.same(self.claes(*CTR, stdin=source), self.openssl(*CTR, input=data(2 * CHUNK)))

    def test_a_file_without_a_size(self):
        flags = [*CTR, "-in", "/proc/version"]
        self.same(self.claes(*flags), self.openssl(*flags))

    def test_a_fifo_stays(self):
        os.mkfifo("fifo")
        child = self.start(*CTR, "-in", "in", "-out", "fifo")
        self.same(Path("fifo").read_bytes(), self.expected)
        self.assertEqual(child.wait(), 0)
        self.assertTrue(Path("fifo").is_fifo())

    def test_an_open_descriptor_gets_the_data(self):
        with open("out", "r+b") as out:
            self.encrypt_to(f"/dev/fd/{out.fileno()}", pass_fds=[out.fileno()])
            self.same(out.read(), self.expected)

    def test_appending_to_the_input_is_refused(self):
        with open("in", "ab") as out:
            self.refused(1, "is also the input", *CTR, "-in", "in", stdout=out)

    def test_closed_standard_error(self):
        flags = [*ECB, "-d", "-out", "out"]
        self.claes(*flags, input=b"short", status=1, preexec_fn=lambda: os.close(2))
        self.same(Path("out").read_bytes(), b"old" * 100)


class Replacement(FileCase):
    def test_permissions(self):
        self.encrypt_to("new", umask=0o027)
        self.assertEqual(stat.S_IMODE(os.stat("new").st_mode), 0o640)
        os.chmod("out", 0o604)
        self.encrypt_to("out")
        self.assertEqual(stat.S_IMODE(os.stat("out").st_mode), 0o604)

    def test_symbolic_links_are_followed(self):
        os.mkdir("folder")
        for link, target in (("folder/a", "../out"), ("b", "folder/a"), ("folder/c", "absent")):
            os.symlink(target, link)
            self.encrypt_to(link)
            self.assertEqual(os.readlink(link), target)
        os.symlink("loop", "loop")
        self.refused(1, "symbolic links", *CTR, "-out", "loop")

    def test_hard_links_see_the_result(self):
        os.link("out", "twin")
        self.encrypt_to("out")
        self.assertTrue(os.path.samefile("out", "twin"))

    def test_the_longest_name(self):
        self.encrypt_to("n" * 255)

    def test_over_the_input(self):
        plain = data(2 * CHUNK + 1)
        Path("in").write_bytes(plain)
        os.symlink("in", "soft")
        for out in ("in", "soft"):
            flags = ["-aes-128-ecb", *PASSWORD, "-in", "in"]
            self.claes(*flags, "-out", out)
            self.same(self.openssl(*flags, "-d"), plain)
            self.claes(*flags, "-d", "-out", out)
            self.same(Path("in").read_bytes(), plain)

    def test_a_wrong_password_over_the_input_can_be_undone(self):
        flags = ["-aes-128-ctr", "-iter", "2", "-in", "in", "-out", "in"]
        self.claes(*flags, "-k", "right")
        self.claes(*flags, "-k", "wrong", "-d")
        salt = re.search(r"-e -S (\w+)", self.log)[1]
        self.claes(*flags, "-k", "wrong", "-e", "-S", salt)
        self.claes(*flags, "-k", "right", "-d", "-S", salt)
        self.same(Path("in").read_bytes(), data(100))

    def test_a_wrong_password_that_passes_the_padding_check_can_be_undone(self):
        flags = ["-aes-128-ecb", "-iter", "2", "-in", "in", "-out", "in"]
        salt = "0011223344556677"
        self.claes(*flags, "-k", "right", "-S", salt)
        Path("in").write_bytes(b"Salted__" + bytes.fromhex(salt) + Path("in").read_bytes())
        self.claes(*flags, "-k", "wrong133", "-d")
        self.assertIn(f"-e -S {salt}", self.log)
        self.claes(*flags, "-k", "wrong133", "-e", "-S", salt)
        self.claes(*flags, "-k", "right", "-d", "-S", salt)
        self.same(Path("in").read_bytes(), data(100))


class Attributes(FileCase):
    def test_access_lists(self):
        nobody_reads = ((1, 6, -1), (2, 4, 65534), (4, 0, -1), (16, 4, -1), (32, 0, -1))
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in nobody_reads)
        try:
            os.setxattr(".", "system.posix_acl_default", acl)
            os.setxattr("out", "user.note", b"kept")
        except OSError as error:
            self.skipTest(f"no extended attributes here: {error}")
        self.encrypt_to("out")
        self.assertEqual(os.getxattr("out", "user.note"), b"kept")
        self.assertNotIn("system.posix_acl_access", os.listxattr("out"))

        os.setxattr("out", "system.posix_acl_access", acl)
        self.encrypt_to("out")
        self.assertEqual(os.getxattr("out", "system.posix_acl_access"), acl)


class OtherUser(FileCase):
    NOBODY = 65534

    def setUp(self):
        if os.geteuid() != 0:
            self.skipTest("only root can act as another user")
        super().setUp()
        os.chmod(".", 0o777)
        os.chmod("in", 0o644)
        self.claes_command = [shutil.copy(BUILD / "claes", "./claes"), "enc"]
        os.chmod("claes", 0o755)
        self.as_nobody = {"user": self.NOBODY, "group": self.NOBODY, "extra_groups": []}

    def test_the_owner_stays(self):
        os.chmod("out", 0o666)
        self.encrypt_to("out", **self.as_nobody)
        self.assertEqual(os.stat("out").st_uid, 0)

        os.chown("out", self.NOBODY, self.NOBODY)
        self.encrypt_to("out")
        self.assertEqual((os.stat("out").st_uid, os.stat("out").st_gid), (self.NOBODY,) * 2)

    def test_a_read_only_file_stays(self):
        os.chmod("out", 0o444)
        self.refused(1, "Permission denied", *CTR, "-out", "out", **self.as_nobody)

    def test_a_read_only_folder(self):
        os.chmod("out", 0o666)
        os.chmod(".", 0o755)
        for source in ("in", "out"):
            self.refused(1, "another folder", *CTR, "-in", source, "-out", "out", **self.as_nobody)


class Devices(FileCase):
    """With nodes of its own, so that a fault cannot harm the system's."""

    def test_devices_stay(self):
        try:
            for name in ("null", "full"):
                os.mknod(name, stat.S_IFCHR | 0o600, os.stat(f"/dev/{name}").st_rdev)
                open(name, "wb").close()
        except OSError as error:
            self.skipTest(f"cannot make device nodes: {error}")
        self.claes(*CTR, "-in", "in", "-out", "null")
        self.refused(1, "No space left", *CTR, "-in", "in", "-out", "full")
        self.assertTrue(Path("null").is_char_device() and Path("full").is_char_device())
