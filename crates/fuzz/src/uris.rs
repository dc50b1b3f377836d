//! A storage URI, and its parameters on the lines after it.

use feedbench_plan::uri::{Destination, Parameters, Uri};
use feedbench_plan::{IoMode, StorageOptions};

pub fn check(input: &[u8]) -> Option<()> {
    let mut lines = str::from_utf8(input).ok()?.lines();
    let text = lines.next()?;
    let words = lines.map(String::from).collect::<Vec<_>>();
    let options = StorageOptions { data_dirs: vec![text.into()], ..StorageOptions::default() };
    let storage = options.resolve(IoMode::Direct);
    let Ok(uri) = Uri::without_credentials(text) else { return storage.ok().map(drop) };
    let parameters = Parameters::parse("--parameter", &words).ok()?;
    uri.warnings(&parameters);
    uri.arguments(&parameters).ok()?;
    let destination = Destination::new(&uri, &parameters, &[]).ok()?;
    if let Destination::Bucket(bucket) = &destination {
        assert!(bucket.key("f").split('/').all(|segment| !["", ".", ".."].contains(&segment)));
    }
    // A record names the place, and a later command is given that name.
    let shown = destination.to_string();
    let again = shown.parse().and_then(|uri| Destination::new(&uri, &parameters, &[]));
    match (destination, again) {
        (Destination::Bucket(first), Ok(Destination::Bucket(again))) => assert_eq!(
            (first.service, first.name, first.prefix),
            (again.service, again.name, again.prefix)
        ),
        (first, again) => assert_eq!(Ok(first), again),
    }
    Some(())
}
