//! A page's charts agree with the figures on its cards, for real records.

use crate::feedbench;
use feedbench_core::metric::Unit;
use feedbench_testkit::Ended;

/// Returns the run, and its page.
fn run(command: &str) -> (Ended, String) {
    let feedbench = feedbench();
    let ended = feedbench.record(&format!("{command} --result-folder-name r"));
    let page = std::fs::read_to_string(feedbench.path("results/r/report.html")).unwrap();
    (ended, page.replace("&#x2f;", "/"))
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start}"));
    rest.split(end).next().unwrap()
}

fn chart<'a>(page: &'a str, title: &str) -> &'a str {
    between(page, &format!("<h3>{title}</h3>"), "</figure>")
}

/// What the points of a line read as.
fn readings(chart: &str, line: &str, unit: Unit) -> Vec<f64> {
    let points = between(chart, &format!("data-name=\"{line}\""), "</g>").split("data-text=\"");
    let figure = |point: &str| unit.parse(&point.split(" at ").next().unwrap().replace(',', ""));
    points.skip(1).map(|point| figure(point).unwrap()).collect()
}

fn assert_near(drawn: f64, card: f64, share: f64) {
    assert!((drawn / card - 1.0).abs() <= share, "the chart has {drawn}, and the card {card}");
}

#[test]
fn each_short_checkpoint_is_drawn_at_its_rate_and_in_one_colour() {
    let (ended, page) = run(
        "checkpointing run -m llama3-8b --scale 0.001 --data-dir null://?latency=150ms \
         --num-checkpoints-write 2 --num-checkpoints-read 3 -p checkpoint.time_between_checkpoints=0.5",
    );
    let throughput = chart(&page, "Throughput over time");
    for (line, count, colour) in [("Write", 2, "s1"), ("Read", 3, "s0")] {
        let mut rates = readings(throughput, line, Unit::BytesPerSecond);
        rates.retain(|&rate| rate > 0.0);
        assert_eq!(rates.len(), count, "{line}: {rates:?}");
        let mean = count as f64 / rates.iter().map(|rate| 1.0 / rate).sum::<f64>();
        assert_near(mean, ended.metric(&format!("{}_bytes_per_second", line.to_lowercase())), 0.2);
        for title in ["Throughput over time", "Checkpoint time of each rank", "Latency"] {
            let legend = between(chart(&page, title), "legend", "</div>").to_lowercase();
            let ending = format!(">{}<", line.to_lowercase());
            assert!(
                legend.lines().any(|it| it.contains(&ending) && it.contains(colour)),
                "{title}"
            );
        }
    }
    let last = ended.json["series"]["points"].as_array().unwrap().last().unwrap();
    assert_eq!(last["read_bytes"].as_f64(), Some(ended.metric("read_bytes")));
}

#[test]
fn a_searchs_charts_have_the_utilization_of_its_card() {
    let (ended, page) =
        run("training search -m retinanet --data-dir null:// --duration 0.6 --max-accelerators 2");
    let trials = chart(&page, "Accelerator utilization, trial by trial");
    let drawn = readings(trials, "AU", Unit::Percent);
    assert_eq!(drawn.len(), ended.json["trials"].as_array().unwrap().len());
    assert!(drawn.iter().any(|au| (au - ended.metric("au_percent")).abs() <= 0.1), "{drawn:?}");
    assert!(trials.contains("target 85%") && !page.contains("utilization over time"));
}

#[test]
fn short_and_long_epochs_are_drawn_at_their_utilization() {
    for (epochs, files, points, share) in [(3, 240, 3..4, 0.01), (1, 2400, 2..6, 0.1)] {
        let (ended, page) = run(&format!(
            "training run -m retinanet --data-dir null://?latency=50ms -p train.epochs={epochs} \
             dataset.num_files_train={files}"
        ));
        let drawn =
            readings(chart(&page, "Accelerator utilization over time"), "AU", Unit::Percent);
        assert!(points.contains(&drawn.len()), "{drawn:?}");
        let mean = drawn.iter().sum::<f64>() / drawn.len() as f64;
        assert_near(mean, ended.metric("au_percent"), share);
    }
}

#[test]
fn raw_io_is_drawn_at_its_rate() {
    let (ended, page) = run("io run null:// --duration 0.8 --warm-up 0");
    let drawn = readings(chart(&page, "Throughput over time"), "Read", Unit::BytesPerSecond);
    assert_near(drawn.into_iter().fold(0.0, f64::max), ended.metric("bytes_per_second"), 0.25);
}
