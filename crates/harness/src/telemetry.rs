//! A GPU's telemetry beside any run.

use crate::{Job, program};
use feedbench_core::Result;
use feedbench_core::record::Metrics;
use feedbench_gpu::{Source, Telemetry};
use feedbench_tools::nvbandwidth;

const REFERENCE_PATIENCE_SECONDS: f64 = 120.0;

pub struct Watch {
    telemetry: Telemetry,
    link_reference: Option<f64>,
}

impl Job {
    /// With `link_reference`, first measures what the GPU's link can carry.
    pub fn watch_gpu(&mut self, source: Source, link_reference: bool) -> Result<()> {
        let link_reference = link_reference.then(|| self.measure_link()).transpose()?;
        self.gpu_watch =
            Some(Watch { telemetry: Telemetry::start(source, self.process.gpu)?, link_reference });
        Ok(())
    }

    fn measure_link(&mut self) -> Result<f64> {
        self.begin_stage("measuring the GPU's link");
        let gpu = self.process.gpu;
        let arguments = nvbandwidth::arguments();
        let call = program::Call {
            name: "nvbandwidth",
            arguments,
            seconds: None,
            patience_seconds: REFERENCE_PATIENCE_SECONDS,
        };
        call.run(self, |_| (), |output| nvbandwidth::parse(output, gpu)).map(|(rate, _)| rate)
    }

    /// What nvbandwidth got over the GPU's link, if it was asked.
    pub fn gpu_link_reference(&self) -> Option<f64> {
        self.gpu_watch.as_ref()?.link_reference
    }

    /// Of the time since the last call; nothing without telemetry.
    pub fn gpu_stretch(&mut self) -> Metrics {
        self.gpu_watch.as_mut().map(|watch| watch.telemetry.stretch()).unwrap_or_default()
    }

    pub(crate) fn record_gpu(&mut self) {
        let Some(Watch { telemetry, link_reference }) = self.gpu_watch.take() else { return };
        let (mut gpu, warnings) = telemetry.finish();
        gpu.link_reference_bytes_per_second = link_reference;
        self.record.gpu = Some(gpu);
        self.record.warnings.extend(warnings);
    }
}
