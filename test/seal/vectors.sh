#!/usr/bin/env bash
# Wycheproof's vectors for C2SP chunked encryption, from anywhere under CLAES_TEST_VECTORS.
# Usage: vectors.sh PYTHON
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"

files=()
[[ ! -d ${CLAES_TEST_VECTORS:-} ]] ||
    mapfile -t files < <(find -L "$CLAES_TEST_VECTORS" -name 'c2sp_chunked_encryption_*_test.json')
((${#files[@]} > 0)) || skip "CLAES_TEST_VECTORS has no c2sp_chunked_encryption_*_test.json"
foreign "$1" -B "$(dirname "$0")/vectors.py" "$build/libclaes.so" "${files[@]}"
