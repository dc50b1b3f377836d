use super::*;
use serde::Deserialize;
use std::collections::BTreeMap;

/// What OME's own code answered.
#[derive(Deserialize)]
struct Case {
    uri: String,
    parameters: BTreeMap<String, String>,
    admitted: bool,
    error: Option<String>,
    args: Option<Vec<String>>,
}

fn parameters(words: &[&str]) -> Parameters {
    Parameters::parse("--parameter", &words.iter().map(|&word| word.into()).collect::<Vec<_>>())
        .unwrap()
}

fn destination(text: &str) -> Result<Destination> {
    Destination::new(&Uri::without_credentials(text)?, &Parameters::default(), &[])
}

#[test]
fn every_answer_is_omes() {
    let cases: Vec<Case> = include_str!("cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(cases.len(), 59);
    for case in cases {
        let uri = case.uri.parse::<Uri>();
        assert_eq!(uri.is_ok(), case.admitted, "{}", case.uri);
        let arguments = uri.and_then(|uri| uri.arguments(&case.parameters.into_iter().collect()));
        assert_eq!(arguments.as_ref().err().map(Error::to_string), case.error, "{}", case.uri);
        assert_eq!(arguments.ok(), case.args, "{}", case.uri);
    }
}

#[test]
fn an_empty_parameter_still_beats_the_uri() {
    let uri: Uri = "s3://perf@eu-north-1".parse().unwrap();
    let arguments = uri.arguments(&parameters(&["aws_region="])).unwrap();
    assert_eq!(arguments[arguments.len() - 2..], ["--storage-aws-region", ""]);
}

#[test]
fn likely_mistakes_are_warned_of() {
    let warnings = |uri: &str, words| uri.parse::<Uri>().unwrap().warnings(&parameters(words));
    assert!(warnings("s3://perf@eu-north-1/run", &["aws_profile=ci"]).is_empty());
    assert!(warnings("s3://perf/runs@2026/x", &[])[0].contains("the region '2026'"));
    assert!(warnings("s3://perf", &["AWS_REGION=x"])[0].contains("write 'aws_region'"));
    assert!(warnings("gs://perf", &["region=x"])[0].contains("gs:// takes gcp_project_id"));
    assert!(warnings("pvc://data/run", &["auth=x"])[0].contains("takes none"));
}

#[test]
fn prefixes_lose_their_stray_slashes() {
    for (typed, shown, key) in [
        ("s3://perf/a//b/", "s3://perf/a/b", "a/b/f"),
        ("gs://perf/", "gs://perf", "f"),
        ("oci://n/ns/b/perf/o/", "oci://n/ns/b/perf/o/", "f"),
        ("az://acct.blob.core.windows.net/box/a", "az://acct/box/a", "a/f"),
        ("s3://perf@r/a@b", "s3://perf@/a@b", "a@b/f"),
    ] {
        let Ok(Destination::Bucket(bucket)) = destination(typed) else { panic!("{typed}") };
        assert_eq!((bucket.to_string().as_str(), bucket.key("f").as_str()), (shown, key));
    }
    assert!(destination("s3://perf/a/../b").is_err());
    assert!(destination("s3://my bucket").is_err());
}

#[test]
fn credentials_in_a_location_are_refused_unseen() {
    for text in ["s3://id:hunter2@perf/a", "az://a/box?sig=hunter2", "https://a.b/c?sig=hunter2"] {
        assert!(!destination(text).unwrap_err().to_string().contains("hunter2"));
    }
    assert!(check_endpoint("http://id:hunter2@host").is_err());
    assert!(Parameters::parse("--parameter", &["dGVzdGtleQ9hunter2==".into()]).is_err());
}

#[test]
fn a_command_line_loses_its_secrets_and_nothing_else() {
    let typed = "--github-token a --github-token=b --parameter aws_region=r --parameter \
                 Aws_Secret=c --data-parameter=azure_sas_token=sig=d --params train.epochs=1";
    let shown = "--github-token REDACTED --github-token=REDACTED --parameter aws_region=r --parameter \
                 Aws_Secret=REDACTED --data-parameter=azure_sas_token=REDACTED --params train.epochs=1";
    assert_eq!(redact(typed.split(' ').map(String::from)).join(" "), shown);
}
