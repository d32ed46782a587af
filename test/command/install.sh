#!/usr/bin/env bash
# Installs under a prefix and into a DESTDIR, and uses what was installed.
# Usage: install.sh CMAKE C-COMPILER OPENSSL-INCLUDE-DIR
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"
cmake=$1 compiler=$2 openssl_root=$(dirname "$3")
hide_drivers
unset DESTDIR

# Naming the component leaves install_manifest.txt to a real installation.
install_under() {
    exits 0 "$cmake" --install "$build" --component Unspecified --prefix "$1"
}

prefix="$scratch/my prefix #1"
(cd "$scratch" && umask 077 && install_under "my prefix #1")
module=$(find "$prefix" -name claes.so)
[[ $module == */ossl-modules/claes.so ]] || fail "the module is at '$module'"
for file in include/claes.h share/doc/claes/CHANGELOG.md \
    share/claes/openssl.cnf share/claes/offload.cnf share/claes/gpu-ttable.cnf; do
    [[ $(stat -c %a "$prefix/$file") == 644 ]] || fail "$file is missing or not readable by all"
done
[[ $(find "$prefix" ! -type d | sort) == "$(sort "$build/install_manifest_Unspecified.txt")" ]] ||
    fail "the manifest is not the list of installed files"
! grep -rIlF "$build" "$prefix" || fail "those files name the build tree"
exits 0 python3 -B "$(dirname "$0")/../package/links.py" "$prefix"

for sample in openssl.cnf offload.cnf gpu-ttable.cnf; do
    OPENSSL_CONF=$prefix/share/claes/$sample exits 0 "$prefix/bin/claes" doctor
    grep -qF " $module" "$out" || fail "$sample does not load $module"
    OPENSSL_CONF=$prefix/share/claes/$sample claes_does_the_aes || fail "$sample is bypassed"
done
claes_does_the_aes -provider-path "${module%/*}" -provider claes || fail "-provider is bypassed"
exits 1 "$prefix/bin/claes" doctor
says 'cure .*my prefix #1/share/claes/openssl.cnf'

# By default, and in a package, the module goes where OpenSSL looks.
modules=$(openssl info -modulesdir)
for top in /usr/local "$(dirname "$(dirname "$modules")")"; do
    DESTDIR=$scratch/stage install_under "$top"
    [[ -f $scratch/stage$modules/claes.so ]] || fail "no module in $modules for the prefix $top"
    grep -qxF "module = \"$modules/claes.so\"" "$scratch/stage$top/share/claes/openssl.cnf" ||
        fail "the sample lacks the installed path"
    ! grep -rIlF "$scratch" "$scratch/stage" || fail "those files name the DESTDIR"
    rm -r "$scratch/stage"
done

consumer=$(dirname "$0")/consumer
prefix="$scratch/another prefix"
install_under "$prefix"
module=$(find "$prefix" -name claes.so)
exits 0 "$cmake" -S "$consumer" -B "$scratch/consumer" -DCMAKE_C_COMPILER="$compiler" \
    -DCMAKE_PREFIX_PATH="$prefix" -DOPENSSL_ROOT_DIR="$openssl_root"
says "claes_MODULE is .*/another prefix/.*/claes.so"
exits 0 "$cmake" --build "$scratch/consumer"
exits 0 foreign "$scratch/consumer/consumer" "$module"

need pkg-config
export PKG_CONFIG_PATH=${module%/*/*}/pkgconfig:$openssl_root/lib/pkgconfig
[[ $(pkg-config --variable=module claes) == "$module" ]] || fail "claes.pc has another module"
pkg-config --cflags --libs claes | xargs "$compiler" -o "$scratch/linked" "$consumer/consumer.c"
LD_LIBRARY_PATH=$(pkg-config --variable=libdir libcrypto) exits 0 foreign "$scratch/linked" "$module"

need lowdown
for file in man1/claes.1 man7/provider-claes.7; do
    [[ $(stat -c %a "$scratch/my prefix #1/share/man/$file") == 644 ]] ||
        fail "$file is missing or not readable by all"
done
