# Shared by scripts/test and scripts/bench: installs tools into an ignored folder.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=$PWD/.test-tools

have() { command -v "$1" >/dev/null; }

# need_programs PROGRAM:DEBIAN_PACKAGE...: fails if one is missing and cannot be installed.
need_programs() {
    local pair missing=()
    for pair in "$@"; do
        have "${pair%%:*}" || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} -eq 0 ] && return
    [ "$(id -u)" -eq 0 ] && have apt-get || return
    apt-get update -qq >&2 && DEBIAN_FRONTEND=noninteractive apt-get install -qq "${missing[@]}" >&2
}

# need_python NAME PACKAGE...: puts a virtual environment with these on the PATH.
need_python() {
    local home=$tools/$1
    shift
    [ -x "$home/bin/pip" ] || python3 -m venv "$home" >&2 || return
    "$home/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || return
    PATH=$home/bin:$PATH
}
