//! Secrets on the command line reach neither a record nor a message. All values are dummies.

use crate::feedbench;

#[test]
fn a_remap_command_is_recorded_without_its_secrets() {
    let feedbench = feedbench();
    let remap = "true MYSQL_PWD=hush1 --password 'hush 2' https://hush3@host/?sig=hush4 -v";
    let shown =
        "true MYSQL_PWD=REDACTED --password 'REDACTED' https://REDACTED@host/?sig=REDACTED -v";
    let mut command = feedbench.command(
        "checkpointing run -m llama3-8b --data-dir null:// --result-folder-name a \
         -p checkpoint.time_between_checkpoints=0 --json --remap-command",
    );
    let ended = command.arg(remap).output().unwrap();
    assert!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    let record: serde_json::Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!(record["plan"]["remap_command"], shown);
    assert_eq!(record["command_line"].as_array().unwrap().last().unwrap(), shown);
    for name in ["result.json", "report.html"] {
        let saved = std::fs::read_to_string(feedbench.path(&format!("results/a/{name}"))).unwrap();
        assert!(!saved.contains("hush"), "{name}");
    }
}

#[test]
fn a_value_that_is_refused_is_quoted_without_its_secret() {
    for command in [
        "training run -m retinanet --data-dir null:// --seed https://me:hush@host/",
        "training run -m retinanet --data-dir null:// --params accessToken=hush",
        "training run -m https://hush@host/ --data-dir null://",
        "training run -m retinanet --data-dir https://hush@host/data",
        "report https://host/results?sig=hush",
    ] {
        let ended = feedbench().run(command);
        assert_eq!(ended.code, Some(2), "{command}");
        assert!(!ended.stderr.contains("hush"), "{}", ended.stderr);
    }
}
