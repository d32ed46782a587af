#!/usr/bin/env bash
# The installed libclaes: its symbols, and the manual's examples built by pkg-config and by CMake.
# Usage: installed.sh CMAKE C-COMPILER OPENSSL-INCLUDE-DIR [SANITIZERS]
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/../command/expect.sh"
cmake=$1 compiler=$2 openssl_root=$(dirname "$3") sanitize=${4:+-fsanitize=$4}
here=$(dirname "$0") prefix="$scratch/my prefix"
need nm readelf pkg-config
unset DESTDIR

exits 0 "$cmake" --install "$build" --component Unspecified --prefix "$prefix"
library=$(find "$prefix" -name libclaes.so)
declared=$(grep -ohE '\bclaes_[a-z_]+\(' "$prefix"/include/claes/*.h | tr -d '(' | sort)
exported=$(nm --dynamic --defined-only --format=just-symbols "$library" |
    sed 's/@@CLAES_0$//; /^CLAES_0$/d' | sort)
[[ $exported == "$declared" ]] || fail "libclaes exports: $exported"
exits 0 readelf --dynamic "$library"
says NODELETE 'SONAME.*\[libclaes\.so\.0\]'
never_says libOpenCL

# shellcheck disable=SC2016 # The backquotes are Markdown's.
sed -n '/^```c$/,/^```$/{/^```/!p}' "$here/../../docs/library.md" >"$scratch/example.c"
prints_the_end() {
    CLAES_LOG=info exits 0 "$1" "$here/stored/256.key" "$here/stored/256.sealed"
    says ghijklmnopqrstuv 'claes: device-bytes=0 host-bytes=[1-9]'
    exits 1 "$1" "$here/stored/128.key" "$here/stored/256.sealed"
    says 'wrong key'
}

export PKG_CONFIG_PATH=${library%/*}/pkgconfig:$openssl_root/lib/pkgconfig
[[ $(pkg-config --libs claes) != *-lclaes* ]] || fail "claes.h's users would link libclaes"
pkg-config --cflags --libs libclaes | xargs "$compiler" ${sanitize:+"$sanitize"} -Wall -Wextra \
    -Werror -o "$scratch/linked" "$scratch/example.c"
LD_LIBRARY_PATH=${library%/*} prints_the_end "$scratch/linked"

cat >"$scratch/CMakeLists.txt" <<'END'
cmake_minimum_required(VERSION 3.20)
project(example C)
find_package(claes 0.1 REQUIRED)
add_executable(example example.c)
target_link_libraries(example PRIVATE claes::seal)
END
exits 0 "$cmake" -S "$scratch" -B "$scratch/made" -DCMAKE_C_COMPILER="$compiler" \
    -DCMAKE_C_FLAGS="$sanitize" -DCMAKE_PREFIX_PATH="$prefix" -DOPENSSL_ROOT_DIR="$openssl_root"
exits 0 "$cmake" --build "$scratch/made"
prints_the_end "$scratch/made/example"
