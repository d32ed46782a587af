#!/usr/bin/env bash
# Makes the .deb, and checks its links, its hardening and Debian's policy.
# Usage: deb.sh CPACK PYTHON
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/../command/expect.sh"
cpack=$1 python=$2 here=$(dirname "$0")
need dpkg-deb dpkg-shlibdeps file readelf

# Outside a Git checkout, whoever builds the package has to give an address.
contact=()
git --git-dir="$here/../../.git" log -1 &>/dev/null ||
    contact=(-D 'CPACK_PACKAGE_CONTACT=Package test <test@example.org>')
(umask 077 && exits 0 "$cpack" --config "$build/CPackConfig.cmake" -B "$scratch" "${contact[@]}")
root=$scratch/root
dpkg-deb --extract "$scratch"/claes_*.deb "$root"

exits 0 "$python" -B "$here/links.py" "$root"
for page in "$here"/../../docs/* README.md CHANGELOG.md; do
    [[ -e $root/usr/share/doc/claes/${page##*/} ]] || fail "${page##*/} is not in the package"
done

binaries=0
while read -r binary; do
    [[ $(file --brief "$binary") == ELF* ]] || continue
    exits 0 readelf --wide --file-header --segments --dynamic --dyn-syms "$binary"
    says 'Type: +DYN' GNU_RELRO BIND_NOW 'GNU_STACK.* RW ' __stack_chk_fail ' __[a-z]+_chk@'
    binaries=$((binaries + 1))
done < <(find "$root" -type f)
((binaries >= 3)) || fail "the module, the command or the library is missing"

exits 0 dpkg-deb --info "$scratch"/claes_*.deb shlibs triggers
says '^libclaes [0-9]+ claes \(>= ' '^activate-noawait ldconfig'
for file in seal.h libclaes.so libclaes.pc; do
    [[ -e $(find "$root" -name "$file") ]] || fail "$file is not in the package"
done

need lowdown lintian
for page in man1/claes.1 man7/provider-claes.7; do
    [[ -s $root/usr/share/man/$page.gz ]] || fail "$page is not in the package"
done
exits 0 lintian --no-cfg --display-info --fail-on error "$scratch"/claes_*.deb
never_says '^E:|hardening-'
