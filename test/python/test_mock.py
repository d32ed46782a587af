"""The mock driver needs a process in which the real one is not loaded."""

import unittest

from support import HERE, needs, python


class MockDriver(unittest.TestCase):
    @needs("numpy")
    def test_mock_cases(self):
        result = python(HERE / "mock_cases.py")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"Ran [1-9]\d* tests")
