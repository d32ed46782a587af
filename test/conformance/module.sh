#!/usr/bin/env bash
# claes.so exports one symbol, stays mapped once loaded, and loads where OpenCL is not installed.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
need nm readelf

exported=$(nm --dynamic --defined-only --format=just-symbols "$build/claes.so")
[[ $exported == OSSL_provider_init ]] || fail "claes.so exports: $exported"

dynamic=$(readelf --dynamic "$build/claes.so")
[[ $dynamic == *NODELETE* ]] || fail "claes.so can be unmapped under its own threads"
[[ $dynamic != *libOpenCL* ]] || fail "claes.so is linked with the OpenCL loader"
