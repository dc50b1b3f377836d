# Shared by the scripts that run in a guest. They judge nothing: pytest reads what `step` prints.
# A command outside a step is set-up, and ends the script if it fails.
# shellcheck shell=sh disable=SC2034 # the scripts read the variables
set -eu

# QEMU keeps the code that it has translated only if a program returns at the same addresses.
echo 0 >/proc/sys/kernel/randomize_va_space

first=0000:00:10.0
second=0000:00:11.0

show() {
    printf '\n@@ step %s %s\n' "$1" "$2"
    printf '%s\n\n@@ stderr\n%s\n@@ end\n' "$(cat "$3.out")" "$(cat "$3.err")"
}

# step NAME COMMAND...
step() {
    step_name=$1 step_code=0
    shift
    "$@" >/tmp/step.out 2>/tmp/step.err || step_code=$?
    show "$step_name" "$step_code" /tmp/step
}

# record NAME ARGUMENT...: a step of feedbench's.
record() {
    record_name=$1
    shift
    step "$record_name" feedbench "$@" --json
}

# prepare ARGUMENT...: feedbench as set-up.
prepare() { feedbench "$@" >/tmp/prepare.log 2>&1 || { cat /tmp/prepare.log; exit 1; }; }

briefly() { record "$@" --duration 0.3 --warm-up 0 --queue-depth 2; }

# start ARGUMENT...: returns once an I/O thread has used half a second, which no sampling does.
start() {
    feedbench "$@" --duration 1h --warm-up 0 --queue-depth 2 >/tmp/long.out 2>/tmp/long.err &
    long=$!
    until cat /proc/"$long"/task/*/stat 2>/dev/null | awk '$2 == "(io-0)" && $14 + $15 >= 50' | grep -q .; do
        kill -0 "$long" || { cat /tmp/long.err; exit 1; }
        sleep 0.2
    done
}

# stop NAME SIGNAL: makes a step of what `start` began.
stop() {
    stop_code=0
    kill -"$2" "$long" || true
    wait "$long" || stop_code=$?
    show "$1" "$stop_code" /tmp/long
}

driver() { basename "$(readlink "/sys/bus/pci/devices/$1/driver")"; }

drivers() { echo "$(driver $first) $(driver $second)"; }

# node ADDRESS NAMESPACE: waits for its block device, whose name depends on the order of probing.
node() {
    for _ in $(seq 100); do
        for folder in /sys/bus/pci/devices/"$1"/nvme/*/nvme*n*; do
            name=$(basename "$folder" | sed 's/c[0-9]*n/n/')
            if grep -qsx "$2" "$folder/nsid" && [ -e "/dev/ng${name#nvme}" ]; then
                echo "/dev/$name"
                return
            fi
        done
        sleep 0.1
    done
    return 1
}

# $a is the first controller's namespace; $b and $c, with 4096-byte blocks, are the second's.
find_nodes() { a=$(node $first 1) && b=$(node $second 1) && c=$(node $second 2); }

generic() { echo "/dev/ng${1#/dev/nvme}"; }

# Past the page cache, which knows nothing of passthrough and formats.
contents() { dd if="$1" bs=64k iflag=direct 2>/dev/null; }

digest() { contents "$1" | md5sum; }

scramble() { dd if=/dev/urandom of="$1" bs=64k count=64 iflag=fullblock oflag=direct 2>/dev/null; }

# change_byte NODE OFFSET
change_byte() {
    byte=$(od -An -tu1 -j "$2" -N 1 "$1")
    printf '%b' "\\0$(printf %o $((byte ^ 1)))" | dd of="$1" bs=1 seek="$2" conv=notrunc,fsync 2>/dev/null
}
