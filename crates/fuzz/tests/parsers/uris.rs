use crate::cases;
use feedbench_core::Result;
use feedbench_plan::uri::{Destination, Parameters, Uri};
use proptest::collection::vec;
use proptest::prelude::*;

fn destination(text: &str) -> Result<Destination> {
    Destination::new(&Uri::without_credentials(text)?, &Parameters::default(), &[])
}

/// What stands before a prefix, in each service's notation.
fn starts(name: &str) -> [String; 6] {
    [
        format!("s3://{name}"),
        format!("s3://{name}@eu-north-1"),
        format!("gs://{name}"),
        format!("az://account/{name}"),
        format!("az://account.blob.core.windows.net/{name}"),
        format!("oci://n/space/b/{name}/o"),
    ]
}

proptest! {
    #![proptest_config(cases(300))]

    #[test]
    fn a_bucket_and_its_prefix_come_out_as_they_went_in(
        name in "[a-z0-9][a-z0-9.-]{0,9}", folders in vec("[a-zé0-9 =%#:][a-z.]{0,3}", 0..4), slashes in "/{1,2}",
    ) {
        let key: String = folders.iter().map(|folder| format!("{folder}/")).collect();
        for start in starts(&name) {
            let text = format!("{start}/{}", key.replace('/', &slashes));
            let Ok(Destination::Bucket(bucket)) = destination(&text) else { panic!("{text}") };
            assert_eq!((&bucket.name, bucket.key("f")), (&name, format!("{key}f")));
        }
    }

    #[test]
    fn no_prefix_climbs_out(before in "([a-z]{1,3}/){0,3}", after in "(/[a-z]{0,3}){0,3}") {
        for start in starts("perf").into_iter().chain(["pvc://claim".into()]) {
            assert!(destination(&format!("{start}/{before}x{after}")).is_ok());
            assert!(destination(&format!("{start}/{before}..{after}")).is_err());
        }
    }

    #[test]
    fn a_secret_is_refused_and_not_repeated(secret in "[A-Za-z0-9+/=]{12,40}") {
        for start in starts("perf") {
            let with_password = start.replace("://", &format!("://id:{secret}@"));
            for text in [with_password, format!("{start}/a?sig={secret}")] {
                assert!(!destination(&text).unwrap_err().to_string().contains(&secret[..12]));
            }
        }
    }
}
