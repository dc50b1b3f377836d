"""Only what feedbench made, or what --destroy names again, is written; and nothing in use."""

import os
import signal

import pytest
from harness.binary import BRIEFLY, ENDLESSLY
from harness.loops import SIZE, digest, users_file
from harness.outcome import of_devices
from support.outcome import INTERRUPTED, REFUSED

WRITE = f"io run --pattern randwrite {BRIEFLY}"
WRITERS = {
    "run": WRITE,
    "mixed": f"io run --pattern randrw --read-percent 99 {BRIEFLY}",
    "fio": f"{WRITE} --engine fio",
    "sweep": f"io sweep --pattern read,write --repetitions 1 {BRIEFLY}",
    "fill": "device fill",
}


@pytest.fixture(params=["file", "device"])
def target(request):
    """Its name, and the file that holds its data."""
    if request.param == "file":
        file = request.getfixturevalue("file")
        return file, file
    loop = request.getfixturevalue("loop")
    return loop.node, loop.file


def assert_refused(feedbench, words, file, *phrases):
    before = digest(file)
    feedbench.run(words).expect(REFUSED, *phrases)
    assert digest(file) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_it_is_written_only_when_named_again(feedbench, target, writer):
    (name, file), words = target, WRITERS[writer]
    before = digest(file)
    assert_refused(feedbench, f"{words} {name}", file, f"--destroy {name}")
    feedbench.record(f"{words} {name} --destroy {name}")
    assert digest(file) != before
    # Consent is for one command.
    assert_refused(feedbench, f"{words} {name}", file, "--destroy")


def test_reading_needs_no_consent_and_changes_nothing(feedbench, target):
    name, file = target
    before = digest(file)
    for words in ["", "--engine fio", "--pattern randrw --read-percent 100"]:
        feedbench.record(f"io run {name} {words} {BRIEFLY}")
    assert digest(file) == before


def test_a_link_is_guarded_and_named_like_its_target(feedbench, tmp_path, target):
    name, file = target
    (tmp_path / "link").symlink_to(name)
    assert_refused(feedbench, f"{WRITE} link", file, "--destroy link")
    feedbench.record(f"{WRITE} link --destroy {name}")
    feedbench.record(f"{WRITE} {name} --destroy link")
    feedbench.run(f"io run link {name}").expect(REFUSED, "again")


def test_a_link_to_nothing_makes_no_file(feedbench, tmp_path):
    (tmp_path / "link").symlink_to("nothing")
    feedbench.run("device fill link --size 1m").expect(REFUSED)
    assert not (tmp_path / "nothing").exists()


@pytest.mark.parametrize("writer", ["run", "fill"])
def test_one_unnamed_target_spares_all(feedbench, tmp_path, file, loop, writer):
    before = digest(loop.file)
    words = f"{WRITERS[writer]} new.bin {loop} {file} --size 1m --destroy {loop} --destroy ."
    assert_refused(feedbench, words, file, f"--destroy {file}")
    assert digest(loop.file) == before and not (tmp_path / "new.bin").exists()


def test_a_dry_run_changes_nothing(feedbench, tmp_path, file):
    before = digest(file)
    for words in WRITERS.values():
        feedbench.record(f"{words} {file} new.bin --size 1m --destroy {file} --dry-run")
    assert digest(file) == before and not (tmp_path / "new.bin").exists()


def test_signatures_are_shown_and_recorded(feedbench, target):
    name, file = target
    file.write_bytes(b"XFSB".ljust(SIZE, b"\0"))
    assert_refused(feedbench, f"{WRITE} {name}", file, "XFS")
    record = feedbench.record(f"{WRITE} {name} --destroy {name}")
    assert of_devices(record, "signatures") == [["XFS"]]


def test_its_own_file_stays_its_own(feedbench, tmp_path):
    feedbench.record(f"{WRITE} own.bin --size 4m")
    for words in WRITERS.values():
        feedbench.record(f"{words} own.bin")
    running = feedbench.start(f"io run own.bin --pattern write {ENDLESSLY}")
    running.under_way().end(signal.SIGINT).expect(INTERRUPTED)
    feedbench.record(f"{WRITE} own.bin")
    assert (tmp_path / "own.bin").stat().st_size == SIZE


def test_its_own_file_is_the_users_once_they_have_written_to_it(feedbench, tmp_path):
    feedbench.record("device fill own.bin --size 4m")
    file = users_file(tmp_path / "own.bin")
    feedbench.record(f"io run own.bin {BRIEFLY}")
    assert_refused(feedbench, f"{WRITE} own.bin", file, "--destroy")


def test_after_a_kill_its_file_is_its_own_only_while_no_byte_is_the_users(
    feedbench, tmp_path
):
    endless = f"io run own.bin --size 4m --pattern randwrite {ENDLESSLY}"
    feedbench.start(endless).under_way().end(signal.SIGKILL)
    feedbench.record(f"{WRITE} own.bin")
    feedbench.start(endless).under_way().end(signal.SIGKILL)
    with open(tmp_path / "own.bin", "r+b") as file:
        file.seek(3_000_001)
        file.write(b"mine")
    assert_refused(feedbench, f"{WRITE} own.bin", tmp_path / "own.bin", "--destroy")


def test_a_users_data_is_told_even_under_the_old_time(feedbench, tmp_path):
    feedbench.record("device fill own.bin --size 4m")
    before = (tmp_path / "own.bin").stat()
    file = users_file(tmp_path / "own.bin")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_refused(feedbench, f"{WRITE} own.bin", file, "--destroy")


def test_a_file_that_the_first_release_marked_is_still_its_own(feedbench, file):
    found = file.stat()
    seconds, nanoseconds = divmod(found.st_mtime_ns, 10**9)
    mark = f"1 {found.st_ino} {found.st_size}"
    os.setxattr(file, "user.feedbench", f"{mark} open".encode())
    assert_refused(feedbench, f"{WRITE} {file}", file, "--destroy")
    os.setxattr(file, "user.feedbench", f"{mark} {seconds}.{nanoseconds}".encode())
    feedbench.record(f"{WRITE} {file}")


def test_a_file_that_takes_the_name_during_a_run_stays_the_users(feedbench, file):
    running = feedbench.start(f"io run own.bin --size 4m --pattern write {ENDLESSLY}")
    running.under_way()
    file = file.rename(file.with_name("own.bin"))
    running.end(signal.SIGINT).expect(INTERRUPTED)
    assert_refused(feedbench, f"{WRITE} own.bin", file, "--destroy")


@pytest.mark.parametrize("writer", WRITERS)
def test_a_claimed_device_and_its_file_are_in_use(feedbench, loop, writer):
    loop.claim()
    for name in [loop, loop.file]:
        words = f"{WRITERS[writer]} {name} --destroy {name}"
        assert_refused(feedbench, words, loop.file, "in use")


@pytest.mark.parametrize("way", ["file", "idle loop"])
def test_any_of_a_files_loop_devices_can_be_in_use(feedbench, make_loop, file, way):
    idle, used = make_loop(file), make_loop(file)
    used.claim()
    name = file if way == "file" else idle
    assert_refused(feedbench, f"device fill {name} --destroy {name}", file, "in use")


def test_a_file_is_in_use_under_any_of_its_names(feedbench, tmp_path, loop):
    loop.claim()
    os.link(loop.file, tmp_path / "other.bin")
    loop.file.unlink()
    words = "device fill other.bin --destroy other.bin"
    assert_refused(feedbench, words, tmp_path / "other.bin", "in use")


def test_nothing_can_claim_a_device_while_it_is_written(feedbench, loop):
    words = f"io run {loop} --destroy {loop} --pattern write {ENDLESSLY}"
    running = feedbench.start(words).under_way()
    with pytest.raises(OSError, match="busy"):
        loop.claim()
    running.end(signal.SIGINT).expect(INTERRUPTED)
