# shellcheck shell=bash
# What the scripts share: installing missing packages, and building. Source it; do not run it.
#
#   CLAES_BUILD_DIR    where to build (default: build/ in the source tree)
#   CLAES_CMAKE_FLAGS  options for CMake, separated by spaces

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m -- "${CLAES_BUILD_DIR:-$source_dir/build}")

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Installs the named Debian packages. With none named it does nothing.
install_packages() {
    (($# > 0)) || return 0
    have apt-get || die "install this system's equivalents of these Debian packages: $*"
    local root=()
    if ((EUID != 0)); then
        have sudo || die "as root, run: apt-get install $*"
        root=(sudo)
    fi
    echo "Installing $*"
    # One unreachable source fails the update, and need not fail the installation.
    "${root[@]}" apt-get update -qq || true
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "$@" || die "could not install $*"
}

have_header() {
    "${CC:-cc}" -E -include "$1" -x c /dev/null &>/dev/null
}

have_opencl_loader() {
    [[ $(PATH=$PATH:/sbin:/usr/sbin ldconfig -p) == *libOpenCL.so.1* ]] && return
    local folders folder
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
    for folder in "${folders[@]}"; do
        [[ -e $folder/libOpenCL.so.1 ]] && return
    done
    return 1
}

have_opencl_driver() {
    [[ -n ${OCL_ICD_VENDORS:-}${OCL_ICD_FILENAMES:-} ]] ||
        compgen -G '/etc/OpenCL/vendors/*.icd' >/dev/null
}

# Installs what is missing of the things that claes needs to build and to reach a device, and of the
# commands given as arguments, which must be named like their packages. It looks for the things
# themselves, so those that came from elsewhere count.
install_missing() {
    local missing=() program
    have "${CC:-cc}" || missing+=(gcc)
    have_header stdio.h || missing+=(libc6-dev)
    have_header openssl/evp.h || missing+=(libssl-dev)
    have_header CL/cl.h || missing+=(opencl-c-headers)
    have_opencl_loader || missing+=(ocl-icd-libopencl1)
    have_opencl_driver || missing+=(pocl-opencl-icd)
    have make || have ninja || missing+=(make)
    for program in cmake "$@"; do
        have "$program" || missing+=("$program")
    done
    install_packages "${missing[@]}"
}

# Installs the tool that makes the man pages. A machine that cannot goes on without them.
install_lowdown() {
    have lowdown || (install_packages lowdown) ||
        echo "The man pages and their tests will be skipped: install lowdown." >&2
}

# Builds the named targets.
build() {
    local flags
    # shellcheck disable=SC2162 # A backslash protects a space.
    read -a flags <<<"${CLAES_CMAKE_FLAGS:-}"
    if [[ ! -e $build_dir/CMakeCache.txt ]] && have ninja; then
        flags=(-G "${CMAKE_GENERATOR:-Ninja}" "${flags[@]}")
    fi
    cmake -S "$source_dir" -B "$build_dir" --log-level=NOTICE "${flags[@]}" || return
    cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}
