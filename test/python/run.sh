#!/usr/bin/env bash
# Usage: run.sh PYTHON MODULE TESTS...
# Runs tests of the package in the build tree, or skips them if Python lacks MODULE.
# CLAES_TEST_PYTHON names another Python.
set -euo pipefail

# Not a wrapper script, into which the sanitizer would be preloaded too.
python=$("${CLAES_TEST_PYTHON:-$1}" -c 'import sys; print(sys.executable)')
if ! "$python" -c "import importlib.util, sys
sys.exit(sys.version_info < (3, 11) or not importlib.util.find_spec('$2'))"; then
    echo "SKIP: needs Python 3.11 or later with $2, which CLAES_TEST_PYTHON can name"
    exit 77
fi
cd "$(dirname "$0")"
# Python leaks at exit.
LD_PRELOAD=${CLAES_TEST_PRELOAD:-} ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 \
    exec "$python" -B -m unittest -v "${@:3}"
