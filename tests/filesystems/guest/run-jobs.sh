# Runs /share/0/script, /share/1/script and so on as each appears, until /share/stop does.
# shellcheck shell=bash

# Reading a pipe that nobody writes is a pause that starts no process, which is slow to emulate.
exec 9<> <(:)
number=0
until [ -e /share/stop ]; do
    job=/share/$number
    if [ -e "$job/script" ]; then
        {
            # shellcheck source=/dev/null
            (set -e; . "$job/script") >"$job/stdout" 2>"$job/stderr" 9>&-
            echo $? >"$job/code"
        } &
        number=$((number + 1))
    else
        read -r -t 0.05 -u 9
    fi
done
exit 0
