//! BenchmarkJob on Kubernetes: its controller and webhook, their manifests, and each pod's first process.

mod controller;
mod job;
mod leader;
mod manifests;
mod pod;
mod resource;
mod server;
mod webhook;

use clap::{Args, Parser};
use feedbench_core::{Error, ErrorKind, Result};
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};

const USUAL_IMAGE: &str = concat!("feedbench:", env!("CARGO_PKG_VERSION"));

/// Runs feedbench's benchmarks on Kubernetes, as BenchmarkJobs.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Example:\n  feedbench-operator manifests | kubectl apply -f -"
)]
enum Command {
    /// Serve the webhook, and run the controller while this replica is the leader
    #[command(
        after_help = "Example:\n  feedbench-operator run --image registry.example.com/feedbench:1 --tls-dir /tls"
    )]
    Run(RunFlags),
    /// Print the CRD, RBAC, Deployment and webhook
    #[command(
        after_help = "Example:\n  feedbench-operator manifests --image registry.example.com/feedbench:1 | kubectl apply -f -"
    )]
    Manifests(manifests::Flags),
    /// The first process of a benchmark's pod
    #[command(hide = true)]
    Pod(pod::Flags),
}

#[derive(Args)]
struct RunFlags {
    /// Container image for the benchmark pods
    #[arg(long, default_value = USUAL_IMAGE)]
    image: String,
    /// Folder with the webhook's tls.crt and tls.key, which are reloaded when they change [default: no webhook]
    #[arg(long, value_name = "DIR")]
    tls_dir: Option<PathBuf>,
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9443")]
    webhook_address: SocketAddr,
    /// Address on which to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    health_address: SocketAddr,
    /// Namespace of the leader election Lease [default: the service account's or the kubeconfig's]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Replace the leader after it has been silent for this many seconds
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u32).range(3..=3600))]
    lease_seconds: u32,
}

fn log(text: impl std::fmt::Display) {
    let text = feedbench_core::secrets::mask(&text.to_string());
    let line =
        feedbench_report::terminal::printable(&format!("{:.3} {text}\n", jiff::Timestamp::now()));
    // Nobody may be reading, and that is no reason to stop.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

async fn run(flags: RunFlags) -> Result<()> {
    let [mut term, mut interrupt] = [SignalKind::terminate(), SignalKind::interrupt()]
        .map(|kind| signal(kind).expect("these can be caught"));
    let client = kube::Client::try_default()
        .await
        .map_err(|error| Error::input(format!("cannot find a cluster: {error}")))?;
    let counters = Arc::<server::Counters>::default();
    if let Some(folder) = &flags.tls_dir {
        server::serve_webhook(flags.webhook_address, folder, counters.clone()).await?;
    }
    server::serve_health(flags.health_address, counters.clone()).await?;
    let namespace = flags.namespace.as_deref().unwrap_or(client.default_namespace());
    let lease = leader::Candidate::new(client.clone(), namespace, flags.lease_seconds);
    let lead = async {
        lease.win().await;
        counters.is_leader.store(true, std::sync::atomic::Ordering::Relaxed);
        tokio::select! {
            error = lease.hold() => error,
            () = controller::run(client.clone(), flags.image, counters.clone()) => Error::failed("the controller stopped"),
        }
    };
    tokio::select! {
        error = lead => return Err(error),
        _ = term.recv() => {}
        _ = interrupt.recv() => {}
    }
    lease.give_up().await;
    Ok(())
}

fn main() -> ExitCode {
    feedbench_core::secrets::learn_from_process();
    let outcome = match Command::parse() {
        Command::Run(flags) => {
            let _ = server::cryptography().install_default();
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime
                .map_err(|error| Error::cannot("start", error))
                .and_then(|runtime| runtime.block_on(run(flags)))
                .map(|()| 0)
        }
        Command::Manifests(flags) => manifests::render(&flags).and_then(|text| {
            match std::io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                    Err(Error::cannot("print", error))
                }
                _ => Ok(0),
            }
        }),
        Command::Pod(flags) => pod::run(&flags),
    };
    outcome
        .unwrap_or_else(|error| {
            let _ = writeln!(std::io::stderr(), "error: {error}");
            if error.kind == ErrorKind::Input { 2 } else { 1 }
        })
        .into()
}
