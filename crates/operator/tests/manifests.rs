use serde_json::Value;
use std::process::{Command, Output};

fn manifests(flags: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_feedbench-operator"))
        .arg("manifests")
        .args(flags.split(' '))
        .output()
        .unwrap()
}

fn objects(flags: &str) -> Vec<Value> {
    let text = String::from_utf8(manifests(flags).stdout).unwrap();
    text.split("---\n").map(|document| serde_saphyr::from_str(document).unwrap()).collect()
}

fn of_kind<'a>(all: &'a [Value], kind: &str) -> Option<&'a Value> {
    all.iter().find(|object| object["kind"] == kind)
}

#[test]
fn the_namespace_and_the_image_reach_every_object() {
    let all = objects("--namespace lab --image r.example/fb:1");
    assert!(!serde_json::to_string(&all).unwrap().contains("feedbench-system"));
    let container =
        &of_kind(&all, "Deployment").unwrap()["spec"]["template"]["spec"]["containers"][0];
    assert_eq!([&container["image"], &container["env"][0]["value"]], ["r.example/fb:1"; 2]);
    let client =
        &of_kind(&all, "ValidatingWebhookConfiguration").unwrap()["webhooks"][0]["clientConfig"];
    assert_eq!(
        client["caBundle"].as_str(),
        of_kind(&all, "Secret").unwrap()["data"]["tls.crt"].as_str()
    );
    assert_eq!(client["service"]["namespace"], "lab");
}

#[test]
fn with_cert_manager_no_key_is_printed() {
    let all = objects("--cert-manager");
    assert!(of_kind(&all, "Secret").is_none() && of_kind(&all, "Certificate").is_some());
}

#[test]
fn what_would_break_the_yaml_is_refused() {
    for flags in ["--namespace a\nb", "--image a\"b", "--webhook-url http://a"] {
        assert_eq!(manifests(flags).status.code(), Some(2), "{flags}");
    }
}
