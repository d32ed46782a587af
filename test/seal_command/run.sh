#!/usr/bin/env bash
# Usage: run.sh PYTHON FILE.CLASS
# CLAES_TEST_PYTHON may name another Python, one with cryptography 50 or later.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
here=$(realpath "$(dirname "$0")")

[[ $2 != *.Device ]] || need_device
PYTHONPATH=$here "${CLAES_TEST_PYTHON:-$1}" -B "$here/../enc/harness.py" "$2"
