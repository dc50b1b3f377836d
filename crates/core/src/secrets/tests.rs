//! All values are dummies. Known values are shared by the process, so each test has its own.

use super::*;
use proptest::prelude::*;
use serde_json::json;

/// Each line has its secrets between « and ».
const MARKED: &str = r#"accessToken=«abc» next
export MYSQL_PWD=«abc»; mysql
SSHPASS='«a b»' PGPASSWORD="«c \" d»" next
X=1 GITHUBTOKEN=«a=b» Y=2
sh -c "run API_KEY=«abc»" next
run 'DB_PASSWORD=«a b»' next
password = «correct horse»
clientSecret: «correct horse»
- privateKey: '«it''s»'
lab: {pass: «a b», user: me}
{"apiKey":"«abc»","user":"me","refreshToken": «12»}
"{\"password\": \"«abc»\", \"user\": \"me\"}"
passwords: «[abc, def]»
tokens=«abcdef»
PASSWORD=«{a}b» next
<SessionToken>«abc»</SessionToken>
INFO password: «hunter2» accepted
> Authorization: «Digest a=1, b=2»
curl -H "Cookie: «a=1; b=2»" -H X-Api-Key:«abc» -u me:«abc» https://host/
sent Bearer «abc» and Basic «bWU6YWJj»
tool --password «abc» --client-secret '«a b»' --api-key=«abc» -v
tool --password \
  «abc» \
  --seed 1
mysql -u root \
  -h db \
  -p«abc» db
curl -su me:«abc» -ume:«abc» --user=me:«abc» https://host/
smbclient -Ume%«abc» //server/share; mount -o user=me%«abc» //server/share /mnt
12:00 sent Authorization: «Token abc»
basicauth=«abc» authheader=«abc» TOKENID=«abc» auth=«my_lower_case»
https://host/f?hmac=«abc»&code=«def»&n=1 "https://hooks.slack.com/services/«T0/B0/abc»"
tool --password='«$ECRET»' --token '«$ECRET»' -v
rclone config create r s3 region x secret_access_key «abc» acl private
mpirun -genv GH_TOKEN «abc» -x N=1
aws configure set aws_secret_access_key «abc»
sshpass -p «abc» ssh -p 22 host
mysql -u me -p«abc» db
ipmitool -U admin -P «abc» power on
smbclient -U me%«abc» //server/share
git clone https://«abc»@git.invalid/x.git
https://«abc»:«x-oauth-basic»@git.invalid/ redis://:«abc»@db:6379/1
https://me:«a@b»@host/ s3://id:«ab/cd»@bucket/x
//me:«abc»@server/share me:«abc»@tcp(db)/x
https://store.invalid/c?sv=1&sig=«a%2Bb»&se=2
https://b.invalid/k?X-Amz-Credential=«a»&X-Amz-Expires=60&X-Amz-Signature=«b»
AccountName=me;AccountKey=«a+b==»;EndpointSuffix=x
Driver=x;PWD=«abc»;UID=me
:s3,provider=Minio,secret_access_key=«abc:bucket»
got «ghp_0123456789abcdefghijDUMMY» and «eyJhbGciOi.eyJzdWIiOi.c2ln»
"-----BEGIN PRIVATE KEY-----«\nMIIE\n»-----END PRIVATE KEY-----"
é password=«pâté» é
-----BEGIN OPENSSH PRIVATE KEY-----
«b3Bl»
«bnNz»
-----END OPENSSH PRIVATE KEY-----
lab:
  password: |
    «abc»
  apiKeys:
  - «def»
  user: me
"#;

const ORDINARY: &str = r#"max_tokens=4096 tokens_per_second=12.5 --max-tokens 4k token_bytes=2
PWD=/home/me OLDPWD=/tmp SSH_AUTH_SOCK=/run/agent GIT_ASKPASS=/bin/ask
key_filename: /home/me/.ssh/id_ed25519
--password-file /run/pw --parameter auth=user_principal gcp_credentials_path=/k.json
ssh -o PasswordAuthentication=no -o StrictHostKeyChecking=yes -p 22 me@host
TOKEN=$CI_TOKEN PASSWORD="${DB_PASSWORD}" KEY={{ config.lab.key }} next
password: "{{ config.lab.password }}"
s3://bucket@us-west-2/runs github://acme/bench@v2 ssh://git@host/x.git
https://[::1]:9000/a@b http://auth:9000/x auth-server:/export me@host:/data
docker run -u 1000:1000 image:1@sha256:0123
mkdir -p folder; mpirun -genv I_MPI_PIN_DOMAIN socket
error: cannot get a token: connection refused
--github-token is needed; --parameter takes KEY=VALUE, as in aws_region=r
passed: 3 code=1
docker run --user=1000:1000 image; sudo -iu me id
invalid value 'a' for '--params <KEY=VALUE>': give a pair
-----BEGIN CERTIFICATE-----
MIIB
-----END CERTIFICATE-----
"#;

fn plain_and_masked() -> (String, String) {
    let pieces = MARKED.split(['«', '»']).enumerate();
    let masked = pieces.map(|(index, piece)| if index % 2 == 1 { REDACTED } else { piece });
    (MARKED.replace(['«', '»'], ""), masked.collect())
}

#[track_caller]
fn assert_same_lines(found: &str, expected: &str) {
    let wrong = found.lines().zip(expected.lines()).filter(|(found, expected)| found != expected);
    assert_eq!(wrong.collect::<Vec<_>>(), []);
    assert_eq!(found, expected);
}

#[test]
fn secrets_are_masked_and_the_text_around_them_stays() {
    let (plain, masked) = plain_and_masked();
    assert_same_lines(&mask(&plain), &masked);
    assert_same_lines(&mask(&masked), &masked);
}

#[test]
fn ordinary_text_stays() {
    assert_same_lines(&mask(ORDINARY), ORDINARY);
}

#[test]
fn an_argument_is_masked_to_its_end() {
    let given = ["--password", "a b", "API_TOKEN=c d", "--url=https://e@host", "--seed", "1"];
    let shown = [
        "--password",
        REDACTED,
        "API_TOKEN=REDACTED",
        "--url=https://REDACTED@host",
        "--seed",
        "1",
    ];
    assert_eq!(mask_arguments(&given.map(String::from)), shown);
}

#[test]
fn a_configuration_keeps_its_shape_and_its_ordinary_values() {
    let given = json!({
        "pin": 1234, "pw": "$ECRET", "max_tokens": 4096, "look_for_keys": false,
        "credentials": {"db": "x", "key_file": "/my/key"},
        "env": [{"name": "AUTHORIZATION", "value": "x"}, {"name": "N", "value": "1"}],
        "tags": [{"Name": "DB_PASSWORD", "Value": "x"}, ["MYSQL_PWD", "x"], ["N", "1"]],
        "command": ["tool", "--token", "x"],
    });
    let shown = json!({
        "pin": REDACTED, "pw": REDACTED, "max_tokens": 4096, "look_for_keys": false,
        "credentials": {"db": REDACTED, "key_file": "/my/key"},
        "env": [{"name": "AUTHORIZATION", "value": REDACTED}, {"name": "N", "value": "1"}],
        "tags": [{"Name": "DB_PASSWORD", "Value": REDACTED}, ["MYSQL_PWD", REDACTED], ["N", "1"]],
        "command": ["tool", "--token", REDACTED],
    });
    assert_eq!(mask_values(&given), shown);
}

#[test]
fn a_value_that_was_met_is_masked_where_it_stands_alone() {
    learn("", &json!({"header": "Bearer first-met", "AUTHORIZATION": "Bearer second-met"}));
    learn("password", &json!("it's \"third\""));
    learn("password", &json!("root"));
    remember("zq7");
    let text = r#"first-met second-met 'it'\''s "third"' "it's \"third\"" root zq7 zq77"#;
    assert_eq!(mask(text), r#"REDACTED REDACTED 'REDACTED' "REDACTED" root REDACTED zq77"#);
    assert_eq!(mask_patterns(text), text);
}

fn streamed(text: &str, piece_bytes: usize) -> String {
    let mut stream = Stream::default();
    let pieces = text.as_bytes().chunks(piece_bytes);
    let mut out: Vec<u8> = pieces.flat_map(|piece| stream.push(piece)).collect();
    out.extend(stream.finish());
    String::from_utf8(out).unwrap()
}

#[test]
fn a_secret_is_masked_wherever_the_stream_is_cut() {
    learn("", &json!({"a": {"password": "hunter3"}, "url": "https://me:opensesame@host/"}));
    let (plain, masked) = plain_and_masked();
    let plain = plain + "hunter3 hunt opensesame";
    for piece_bytes in 1..40 {
        assert_same_lines(
            &streamed(&plain, piece_bytes),
            &format!("{masked}REDACTED hunt REDACTED"),
        );
    }
}

#[test]
fn a_line_of_any_length_is_masked() {
    let line = "password=abc filler ".repeat(40_000);
    assert!(streamed(&line, 4099) == "password=REDACTED filler ".repeat(40_000));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_before_it_shields_a_secret(
        noise in r#"(key|--pass|-p|-u|mysql|Basic|://|\{\{|\}\}|\$A|é|[ \n"'\\=:<>@/,;\[\]{}|-]){0,12}"#,
    ) {
        let text = format!("{noise}\npassword=dummy");
        prop_assert!(!mask(&text).contains("dummy"));
        prop_assert!(!mask_arguments(&[noise, text]).concat().contains("dummy"));
    }
}
