#!/usr/bin/env bash
# same_device.sh VARIABLE=VALUE...: the loader that the layer needs must find the same kind of
# device as the usual one, or the tests with the layer would quietly run on another.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"

usual=0 with_layer=0
"$build/test/support/probe" || usual=$?
[[ $usual != 77 ]] || skip "there is no OpenCL device"
env "$@" "$build/test/support/probe" || with_layer=$?
[[ $with_layer == "$usual" ]] || fail "ocl-icd misses a driver; give it a file in /etc/OpenCL/vendors"
