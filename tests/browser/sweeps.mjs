// Made-up sweeps, whose figures follow from their settings.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const UNSWEPT = {
  engine: "io-uring", pattern: "randread", block_bytes: 4096, queue_depth: 1, queues: null, cpus: 1, devices: 1,
  frequency: null, turbo: null, smt: null, siblings: null, stress: false,
};

// Saves the cross product of `axes`. Each point deviates by a tenth of its IOPS.
export function saveSweep(folder, systemname, axes, iopsOf, isKnee = () => false) {
  const cross = (all, [key, values]) => all.flatMap((settings) => values.map((value) => ({ ...settings, [key]: value })));
  const points = Object.entries(axes).reduce(cross, [UNSWEPT]).map((settings) => {
    const [iops, bytes] = [iopsOf(settings), settings.block_bytes];
    const wait = (settings.queue_depth * settings.devices) / iops;
    const metrics = {
      iops, iops_stdev: iops / 10, bytes_per_second: iops * bytes, stdev_bytes_per_second: (iops * bytes) / 10,
      latency_mean_seconds: wait, latency_p50_seconds: wait, latency_p99_seconds: settings.engine === "fio" ? null : 2 * wait,
      cpu_seconds_per_io: settings.cpus / iops, cpu_cores: settings.cpus, cpu_frequency_hertz: 3e9, repetitions: 5,
    };
    return { settings, metrics: isKnee(settings) ? { ...metrics, is_knee: 1 } : metrics };
  });
  const best = points.reduce((a, b) => (b.metrics.bytes_per_second > a.metrics.bytes_per_second ? b : a));
  const record = {
    schema: 1, version: "0.1.0", workload: "io", command: "sweep", dry_run: false, status: "completed", systemname,
    command_line: ["feedbench", "io", "sweep"], started_at: "2025-01-01T00:00:00Z", elapsed_seconds: 25 * points.length,
    plan: { axes, seconds: 5, repetitions: 5, io_mode: "direct" }, hosts: [], warnings: [], client: { cpu_seconds: 1 },
    metrics: { points: points.length, ...best.metrics }, evidence: [], phases: [], trials: [], points, histograms: {},
    series: { interval_seconds: 1, points: [] },
  };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "result.json"), JSON.stringify(record, null, 2));
}

// Returns the address of the folder's page.
export function report(folder) {
  execFileSync(process.env.FEEDBENCH, ["report", folder, "-o", `${folder}.html`], { stdio: "pipe" });
  return pathToFileURL(`${folder}.html`).href;
}
