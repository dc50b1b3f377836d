"""The output folder, its report, and publishing it."""

import json
from html.parser import HTMLParser

import pytest
from harness.binary import run, uses
from harness.outcome import MIB, contents
from support.outcome import FAILED, REFUSED

HELLO = [run("hello", "echo hello")]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.text += data


def test_earlier_output_is_archived(feedbench):
    first = contents(feedbench.run(HELLO, more="--tag monday").expect(0).output)
    for _ in range(3):
        feedbench.run([run("other", "true")]).expect(0, "cijoe-archive")
    archive = feedbench.folder / "cijoe-archive"
    [tagged] = archive.glob("monday-*")
    assert contents(tagged) == first
    assert len(list(archive.iterdir())) == 3
    assert not (feedbench.output / "001_hello").exists()


@pytest.mark.parametrize("name", ["thesis.txt", "workflow.state"])
def test_a_foreign_folder_is_refused_untouched(feedbench, name):
    for each in [name, "src/main.c"]:
        feedbench.write(f"mine/{each}", "years of work")
    before = contents(feedbench.folder / "mine")
    feedbench.run(HELLO, more="-o mine").expect(REFUSED, "mine", "other files")
    assert contents(feedbench.folder / "mine") == before


def test_a_mistake_leaves_earlier_output_in_place(feedbench):
    before = contents(feedbench.run(HELLO).expect(0).output)
    feedbench.run([run("first", "touch ran"), uses("second", "io.rnu")]).expect(REFUSED)
    assert contents(feedbench.output) == before
    assert not (feedbench.folder / "ran").exists()


def test_one_folder_takes_one_run_at_a_time(feedbench):
    running = feedbench.start([run("hold", "mkfifo line; cat line")])
    running.until((feedbench.folder / "line").exists, "the step")
    for more in ["", "--resume"]:
        feedbench.run(HELLO, more=more).expect(REFUSED, "another workflow")
    feedbench.write("line", "go on")
    assert running.wait().expect(0).printed("hold") == "go on"


@pytest.mark.parametrize(("last", "code"), [("true", 0), ("false", FAILED)])
def test_all_of_it_is_published(feedbench, file, last, code):
    steps = [
        uses("read", "io.run", targets=str(file), duration=0.05),
        run("last", last),
    ]
    outcome = feedbench.run(steps, more="--output-location shelf").expect(code)
    [published] = (feedbench.folder / "shelf").iterdir()
    assert contents(published) == contents(outcome.output)


def test_a_bad_location_is_found_before_any_step(feedbench, file):
    steps = [run("first", "touch ran")]
    feedbench.run(steps, more=f"--output-location {file}/below").expect(REFUSED)
    assert not (feedbench.folder / "ran").exists()


def test_output_is_shown_only_on_request(feedbench):
    steps = [run("sum", "echo sum=$((6 * 7))")]
    assert "sum=42" not in feedbench.run(steps).expect(0).stderr
    outcome = feedbench.run(steps, more="--monitor --json").expect(0, "sum=42")
    assert json.loads(outcome.stdout) == outcome.json("result.json")


def test_markup_stays_text_in_the_report(feedbench):
    def markup(place):
        return f'"></pre></title><blink>{place}'

    feedbench.write("scripts/<blink>.sh", "true")
    artifact = feedbench.write('"><blink>artifact', "")
    steps = [
        run("prints", "echo {{ config.lab.word | quote }}; false"),
        run("command", f": '{markup('command')}'"),
        uses("script", "<blink>"),
        uses("get", "core.get", src=artifact.name),
    ]
    workflow = json.dumps({"doc": markup("doc"), "steps": steps})
    path = feedbench.write("<blink>.yaml", workflow)
    outcome = feedbench.run(path.name, {"lab": {"word": markup("output")}})
    page = Page(outcome.expect(FAILED, "failed: prints\n").report())
    assert "blink" not in page.tags
    for text in [*map(markup, ["doc", "command", "output"]), artifact.name, path.name]:
        assert text in page.text
    assert "artifacts/%22%3E%3Cblink%3Eartifact" in page.links


def test_a_flood_of_output_streams_to_disk(feedbench, either):
    size = 300 * MIB
    steps = [run("flood", f"echo first; head -c {size} /dev/zero; echo last")]
    outcome = feedbench.run(steps, {"lab": {"password": "to be sought"}}).expect(0)
    saved = outcome.output / "001_flood/cmd_01.output"
    assert saved.stat().st_size == size + len("first\nlast\n")
    saved.unlink()
    assert outcome.json("result.json")["client"]["peak_rss_bytes"] < size / 3
    assert len(outcome.report()) < MIB


def test_a_report_replaces_a_file_only_if_the_user_named_it(feedbench, file):
    theirs = feedbench.write("benchmark-results.json", "another program's")
    named = feedbench.write("named.html", "to be replaced")
    steps = [
        uses("read", "io.run", targets=str(file), duration=0.05),
        uses("get", "core.get", src=theirs.name),
        uses("combine", "bench_combine"),
        uses("named", "bench_visualize", html_path=str(named)),
        uses("page", "bench_visualize"),
        uses("again", "bench_visualize"),
    ]
    outcome = feedbench.run(steps).expect(FAILED, "failed: combine\n", theirs.name)
    assert contents(outcome.output)[f"artifacts/{theirs.name}"] == theirs.read_bytes()
    assert "<html" in named.read_text()
