#!/usr/bin/env bash
# oclgrind.sh PROGRAM ARGUMENTS...: runs it with Oclgrind as the only OpenCL driver and all its
# checks on. The oclgrind command would bypass the ICD loader, and with it the test layer.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
need oclgrind

prefix=$(dirname "$(dirname "$(readlink -f "$(command -v oclgrind)")")")
find "$prefix"/lib* -maxdepth 3 -name liboclgrind-rt-icd.so -print -quit >"$scratch/oclgrind.icd"
[[ -s $scratch/oclgrind.icd ]] || fail "there is no liboclgrind-rt-icd.so under $prefix"

export CLAES_DEVICE=oclgrind CLAES_CACHE_DIR=none
status=0
OCL_ICD_VENDORS=$scratch OCLGRIND_LOG=$scratch/log OCLGRIND_MAX_ERRORS=5 OCLGRIND_CHECK_API=1 \
    OCLGRIND_DATA_RACES=1 OCLGRIND_UNINITIALIZED=1 "$@" || status=$?
[[ -e $scratch/log ]] || fail "Oclgrind did not run"
[[ ! -s $scratch/log ]] || fail "Oclgrind reports: $(cat "$scratch/log")"
exit "$status"
