#!/usr/bin/env bash
# Builds large_files.c for 32-bit x86 with the project's flags, and runs it.
# Usage: large_files.sh CMAKE HOST-INCLUDE-DIR...
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/../command/expect.sh"
cmake=$1
need i686-linux-gnu-gcc

exits 0 "$cmake" -S "$(dirname "$0")/large" -B "$scratch/build" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_C_COMPILER=i686-linux-gnu-gcc -DCLAES_WERROR=ON \
    -DHOST_INCLUDE_DIRS="$(IFS=';' && echo "${*:2}")"
exits 0 "$cmake" --build "$scratch/build"

cd "$scratch"
status=0
build/large_files || status=$?
# 126: this kernel does not run such programs.
((status == 126)) || exit "$status"
need qemu-i386
qemu-i386 build/large_files
