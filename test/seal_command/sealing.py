"""What the tests of keygen, seal and unseal share."""

import os
import re
from pathlib import Path

from harness import BUILD, KEY, Case

HEADER = 56
CHUNK = 16384
SEALED_CHUNK = CHUNK + 16
BATCH = 32 * CHUNK
WITH_KEY = ["-key", "key"]


class SealCase(Case):
    claes_command = [BUILD / "claes"]
    worker = "host"

    def setUp(self):
        super().setUp()
        Path("key").write_text(KEY + "\n")
        if self.worker == "device":
            self.env |= {
                "CLAES_DEVICE": os.environ["CLAES_TEST_DEVICE"],
                "CLAES_ROUTE": "device",
                "CLAES_ON_DEVICE_ERROR": "fail",
            }

    def seal(self, plain, *flags):
        return self.claes("seal", *WITH_KEY, *flags, input=plain)

    def unseal(self, sealed, *flags, **options):
        return self.claes("unseal", *WITH_KEY, *flags, input=sealed, **options)

    def counter(self, name):
        return int(re.search(rf"\b{name}=(\d+)", self.log)[1])

    def assert_worked(self, size):
        """The last chunk, which is shorter than the others, may be the host's."""
        self.assertGreaterEqual(self.counter(f"{self.worker}-bytes"), size - size % CHUNK, self.log)
        self.assertEqual(self.counter("device-bytes") + self.counter("host-bytes"), size, self.log)
        self.assertEqual(self.counter("device-errors"), 0)


class OnDevice:
    worker = "device"
