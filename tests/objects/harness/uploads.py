"""How a multipart upload must end when its command does not finish."""

from support.waiting import wait_until

FINISHING_SECONDS = 2


def assert_stalled_part_had_time(server):
    """Load only lengthens these times, so a busy machine cannot fail it."""

    def stalled():
        return [part for part in server.requests("PUT") if part.given_up]

    wait_until(stalled, "the stalled part's end")
    [part] = stalled()
    abort = server.requests("DELETE", part.query["uploadId"])[0]
    assert min(part.given_up, abort.arrived) - part.arrived >= FINISHING_SECONDS
