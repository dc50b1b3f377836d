//! Where results are published: by URI, or by the flags that OME passes.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use feedbench_core::{Error, Result, units};
use feedbench_plan::foreign::ome::OCI_CONFIG_FLAG;
use feedbench_plan::uri::{
    Destination, KEYS, LocationFlags, OUTPUT_VARIABLE, Parameters, Uri, refuse_mistyped_scheme,
};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

pub const OME_HEADING: &str =
    "Publishing with the flags of OME, a Kubernetes operator for model serving";

#[derive(Args)]
#[command(next_help_heading = "Publishing")]
pub struct OutputFlags {
    /// Publish results to s3://, az://, gs://, oci://, github://, pvc:// or a path
    #[arg(long, value_name = "URI")]
    output_location: Option<OsString>,
    /// A setting or credential for publishing, such as aws_region=us-west-2; can be repeated
    #[arg(long, value_name = "KEY=VALUE", allow_hyphen_values = true)]
    parameter: Vec<String>,
    /// Object storage endpoint to use instead of the provider's default
    #[arg(long, value_name = "URL")]
    pub storage_endpoint: Vec<String>,
    /// Retry a publishing request that makes no progress for this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = units::parse_seconds)]
    publish_timeout: f64,
    #[command(flatten)]
    ome: OmeFlags,
    #[command(flatten)]
    keys: KeyFlags,
}

#[derive(Args)]
#[command(next_help_heading = OME_HEADING)]
struct OmeFlags {
    /// Publish to the location given by --storage-provider and related flags
    #[arg(long, hide_short_help = true)]
    upload_results: bool,
    /// Provider to publish to: oci, aws, azure, gcp or github [default: oci]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    storage_provider: Option<String>,
    /// OCI Object Storage namespace to publish to
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    namespace: Option<String>,
    /// Bucket or Azure container to publish to
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    storage_bucket: Option<String>,
    /// Prefix for the key of each published object
    #[arg(long, value_name = "PREFIX", hide_short_help = true, allow_hyphen_values = true)]
    storage_prefix: Option<String>,
    /// Owner of the GitHub repository to publish to
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    github_owner: Option<String>,
    /// GitHub repository to publish to
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    github_repo: Option<String>,
    /// Tag of the GitHub release to publish to [default: the latest release]
    #[arg(long, value_name = "TAG", hide_short_help = true)]
    github_tag: Option<String>,
    /// A mounted folder for the results
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    experiment_base_dir: Option<PathBuf>,
}

/// A flag for each parameter.
struct KeyFlags(Vec<(&'static str, String)>);

impl FromArgMatches for KeyFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = KEYS
            .iter()
            .filter_map(|key| Some((key.name, matches.get_one::<String>(key.flag)?.clone())));
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|found| self.0.extend(found.0))
    }
}

impl Args for KeyFlags {
    fn augment_args(command: Command) -> Command {
        command.args(KEYS.iter().map(|key| {
            Arg::new(key.flag)
                .long(if key.name == "config_file" { OCI_CONFIG_FLAG } else { key.flag })
                .value_name("VALUE")
                .allow_hyphen_values(true)
                .help(format!("As --parameter {}=VALUE", key.name))
                .help_heading(OME_HEADING)
                .hide_short_help(true)
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// Where a result goes.
pub struct Output {
    pub destination: Destination,
    pub patience: Duration,
    /// A run without `--results-dir` writes straight into it.
    pub is_home: bool,
    pub warnings: Vec<String>,
}

impl OutputFlags {
    pub fn parameters(&self) -> Result<Parameters> {
        let mut parameters = Parameters::parse("--parameter", &self.parameter)?;
        self.keys.0.iter().for_each(|(name, value)| parameters.set(name, value));
        Ok(parameters.or_variables(OUTPUT_VARIABLE, |name| std::env::var(name).ok()))
    }

    /// `None` if no location was given.
    pub fn resolve(&self) -> Result<Option<Output>> {
        let parameters = self.parameters()?;
        let ome = &self.ome;
        let flags = LocationFlags {
            provider: ome.storage_provider.clone(),
            namespace: ome.namespace.clone(),
            bucket: ome.storage_bucket.clone(),
            prefix: ome.storage_prefix.clone(),
            github_owner: ome.github_owner.clone(),
            github_repo: ome.github_repo.clone(),
            github_tag: ome.github_tag.clone(),
        };
        let has_flags = flags != LocationFlags::default();
        if self.publish_timeout < 1.0 {
            return Err(Error::input("--publish-timeout must be at least 1 s"));
        }
        let output = |destination, is_home, warnings| {
            let patience = Duration::from_secs_f64(self.publish_timeout);
            Ok(Some(Output { destination, patience, is_home, warnings }))
        };
        let uri = match (&self.output_location, &ome.experiment_base_dir) {
            (Some(_), _) if has_flags => {
                return Err(Error::input("give --output-location or OME's flags, not both"));
            }
            (Some(location), _) => match location.to_str() {
                Some(text) if text.is_empty() || text.contains("://") => {
                    Uri::without_credentials(text)?
                }
                _ => {
                    refuse_mistyped_scheme(location.as_ref())?;
                    return output(Destination::Folder(location.into()), false, Vec::new());
                }
            },
            (None, _) if has_flags || ome.upload_results => flags.into_uri(&parameters)?,
            (None, Some(folder)) => {
                return output(Destination::Folder(folder.clone()), true, Vec::new());
            }
            (None, None) => return Ok(None),
        };
        let destination = Destination::new(&uri, &parameters, &self.storage_endpoint).map_err(
            |error| match uri {
                Uri::Unwritable(_) => error.and_then_say(
                    "Results go to s3://, az://, gs://, oci://, github://, pvc:// or a plain path.",
                ),
                _ => error,
            },
        )?;
        output(destination, matches!(uri, Uri::Pvc { .. }), uri.warnings(&parameters))
    }

    pub fn base_dir(&self) -> Option<&PathBuf> {
        self.ome.experiment_base_dir.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::Parser;
    use feedbench_plan::foreign::ome::disambiguate;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        output: OutputFlags,
    }

    #[test]
    fn omes_flags_name_the_place_that_their_uri_does() {
        let mut compared = 0;
        for line in include_str!("../../../plan/src/uri/cases.jsonl").lines() {
            let case: serde_json::Value = serde_json::from_str(line).unwrap();
            let Ok(arguments) = serde_json::from_value::<Vec<String>>(case["args"].clone()) else {
                continue;
            };
            let mut by_uri =
                vec!["--output-location".to_string(), case["uri"].as_str().unwrap().into()];
            for (key, value) in case["parameters"].as_object().unwrap() {
                by_uri.push(format!("--parameter={key}={}", value.as_str().unwrap()));
            }
            let [by_flags, by_uri] = [arguments, by_uri].map(|words| {
                let words = ["feedbench".into()].into_iter().chain(words).map(OsString::from);
                Line::parse_from(disambiguate(words)).output.resolve().unwrap().unwrap().destination
            });
            assert_eq!(by_flags.path(), by_uri.path(), "{line}");
            assert!(by_flags == by_uri || by_uri.path().is_some(), "{line}");
            compared += 1;
        }
        assert_eq!(compared, 27);
    }

    #[test]
    fn a_location_that_takes_no_results_is_refused_with_those_that_do() {
        let line = Line::parse_from(["feedbench", "--output-location", "local:///srv/results"]);
        let said = line.output.resolve().err().unwrap().to_string();
        assert!(said.contains("LOCAL") && said.contains("a plain path"), "{said}");
    }
}
