# Shared by scripts/test and scripts/bench: installs tools into an ignored folder.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=$PWD/.test-tools

have() { command -v "$1" >/dev/null; }

install_debian() {
    [ "$(id -u)" -eq 0 ] && have apt-get || return
    local install=(env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@")
    # An update of the package lists costs seconds, so it waits until they prove missing or stale.
    "${install[@]}" >&2 || { apt-get update -qq >&2 && "${install[@]}" >&2; }
}

# need_programs PROGRAM:DEBIAN_PACKAGE...: fails if one is missing and cannot be installed.
need_programs() {
    local pair missing=()
    for pair in "$@"; do
        have "${pair%%:*}" || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} -eq 0 ] || install_debian "${missing[@]}"
}

# need_daemons PROGRAM:DEBIAN_PACKAGE...: as need_programs, but their services are not started.
# A machine that has a policy on that keeps it.
need_daemons() (
    policy=/usr/sbin/policy-rc.d
    if [ ! -e "$policy" ] && [ -w "${policy%/*}" ]; then
        trap 'rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy" && chmod +x "$policy" || exit
    fi
    need_programs "$@"
)

# need_python NAME PACKAGE...: puts a virtual environment with these on the PATH.
need_python() {
    local home=$tools/$1
    shift
    # Debian's Python can be there without the package that venv needs.
    python3 -c 'import ensurepip' 2>/dev/null || install_debian python3-venv || return
    [ -x "$home/bin/pip" ] || python3 -m venv "$home" >&2 || return
    "$home/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || return
    PATH=$home/bin:$PATH
}

# need_node NAME PACKAGE@VERSION: puts this package's programs on the PATH, apart from package.json.
need_node() {
    local home=$tools/$1
    grep -qs "\"version\": \"${2##*@}\"" "$home/node_modules/${2%@*}/package.json" ||
        npm install --silent --ignore-scripts --no-audit --no-fund --prefix "$home" "$2" >&2 || return
    PATH=$home/node_modules/.bin:$PATH
}

# need_conda NAME PACKAGE[=VERSION]...: puts these from conda-forge on the PATH, or says why not
# in $lacking.
# shellcheck disable=SC2034 # the caller reads $lacking
need_conda() {
    local home=$tools/$1 package stem missing=() action=create
    shift
    for package in "$@"; do
        [[ $package == *=* ]] && stem=${package/=/-}- || stem="$package-[0-9]"
        compgen -G "$home/conda-meta/$stem*.json" >/dev/null || missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        lacking="micromamba, to install ${missing[*]} from conda-forge"
        have micromamba || return
        lacking="${missing[*]} from conda-forge"
        [ ! -d "$home/conda-meta" ] || action=install
        micromamba "$action" --quiet --yes --prefix "$home" \
            --override-channels --channel conda-forge "${missing[@]}" >&2 || return
    fi
    PATH=$home/bin:$PATH
}

# need_loaders [PACKAGE...]: puts a Python with PyTorch, safetensors and these on the PATH, or says
# why not in $lacking. PyTorch is conda-forge's, since PyPI's brings gigabytes of CUDA.
# shellcheck disable=SC2034 # the caller reads $lacking
need_loaders() {
    need_conda pytorch pytorch-cpu python=3.12 webdataset=1.0.2 || return
    lacking="safetensors $* from PyPI"
    [ -x "$tools/loaders/bin/pip" ] || python3 -m venv --system-site-packages "$tools/loaders" >&2 || return
    need_python loaders 'safetensors==0.8.0' "$@"
}

# need_release_tools: puts a Rust that has both architectures on the PATH, with maturin and zig, which
# links against an old glibc. The two sysroots hold that glibc, to run the results on.
# shellcheck disable=SC2034 # the caller reads $lacking
need_release_tools() {
    need_conda release rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0 \
        rust-std-x86_64-unknown-linux-gnu=1.94.0 sysroot_linux-64=2.17 sysroot_linux-aarch64=2.17 || return
    lacking="Python 3 with venv, and PyPI"
    need_python wheels 'maturin>=1.9,<2' 'ziglang==0.17.1' 'cargo-zigbuild==0.24.1' 'wheel>=0.45,<1'
}

# need_control_plane: what tests/kubernetes/harness starts and imports, or why not in $lacking.
# shellcheck disable=SC2034 # the caller reads $lacking
need_control_plane() {
    lacking="root, with namespaces"
    [ "$(id -u)" -eq 0 ] && need_programs unshare:util-linux ip:iproute2 openssl:openssl &&
        unshare --net --mount --uts --ipc --pid --fork true || return
    need_conda kubernetes kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd || return
    lacking="Python 3 with venv, and PyPI"
    need_python kubernetes-tests 'pytest>=8,<10' 'boto3>=1.36,<2' 'pyyaml>=6,<7' 'requests>=2,<3'
}

# need_guest: what scripts/vm needs, or why not in $lacking. It has its cache filled now, while
# there is a network.
# shellcheck disable=SC2034 # the caller reads $lacking
need_guest() {
    lacking="Debian's QEMU and kernel on x86-64, for scripts/vm"
    [ "$(uname -m)" = x86_64 ] && have apt-get && need_programs strip:binutils mkfs.ext4:e2fsprogs || return
    [ -e "$tools/vm/ready" ] || apt-get update -qq >&2 || return
    scripts/vm download
}

# need_filesystem NAME: what tests/filesystems/harness starts for it, or why not in $lacking.
# shellcheck disable=SC2034 # the caller reads $lacking
need_filesystem() {
    lacking="root, with namespaces and FUSE"
    [ "$(id -u)" -eq 0 ] && [ -w /dev/fuse ] &&
        need_programs unshare:util-linux ip:iproute2 fusermount3:fuse3 python3:python3 &&
        unshare --net --mount --pid --fork true || return
    lacking="Debian's packages of $1"
    case $1 in
        nfs3 | nfs4.2 | smb) need_programs mpirun.openmpi:openmpi-bin && need_guest ;;
        glusterfs) need_daemons glusterd:glusterfs-server ;;
        moosefs) need_daemons mfsmaster:moosefs-master mfschunkserver:moosefs-chunkserver mfsmount:moosefs-client ;;
        s3fs) need_programs s3fs:s3fs && need_conda minio minio-server ;;
        rclone) need_conda minio minio-server rclone ;;
        seaweedfs) need_conda seaweedfs seaweedfs ;;
        *) lacking="a filesystem that it knows, and not $1"; return 1 ;;
    esac
}

# isolated COMMAND...: runs it with no network and with mounts of its own. No process outlives it.
# The shell stays, to reap those that lose their parent.
isolated() {
    OUTER_NAMESPACES=$(readlink /proc/self/ns/net /proc/self/ns/mnt) \
        unshare --net --mount --pid --kill-child --mount-proc sh -c '"$@"; exit' sh "$@"
}
