//! Probes with smaller and with larger requests, at a storage where more in flight get no more.

use super::concurrency::{Ladder, for_about};
use super::lab::Lab;
use super::rig::{Point, Setting};
use super::{Finding, NOTABLE_GAIN, with_value};
use feedbench_core::Result;
use feedbench_core::record::{Cause, Change};
use feedbench_core::units::{KIB, show_number, show_rate, show_seconds, show_size};

/// A probe's requests are smaller or larger by this factor.
const STEP: u64 = 4;
/// Transfers whose sizes differ by less than this factor are of one size.
const OTHER_SIZE: f64 = 1.8;
/// A probe with less than this share of a rate has not met the same ceiling.
const SAME_CEILING: f64 = 0.7;
/// A figure that a probe raised by this factor was not the limit.
const RULES_OUT: f64 = 1.6;
/// Work that got less than this share of a ceiling spent much of its time on something else.
const NEAR_THE_CEILING: f64 = 0.6;
/// Filesystems split requests into a power of two from here up.
const SMALLEST_SPLIT_BYTES: f64 = (128 * KIB) as f64;

/// The probes of other sizes, and the point that they are held against.
struct Sizes {
    reference: Point,
    smaller: Option<Point>,
    larger: Option<(u64, Point)>,
}

impl Sizes {
    fn others(&self) -> impl Iterator<Item = &Point> {
        self.smaller.iter().chain(self.larger.iter().map(|larger| &larger.1))
    }

    /// How many times the reference's figure the best probe got.
    fn gain(&self, figure: fn(&Point) -> f64) -> f64 {
        self.others().map(figure).fold(0.0, f64::max) / figure(&self.reference)
    }

    /// Returns true if no probe got more of this figure, and one of another size got about `least`
    /// or more, and not for want of processor time.
    fn stays(&self, figure: fn(&Point) -> f64, least: f64) -> bool {
        // A client that was crowded out, and then got more processor time, was not at its end.
        let was_free = |point: &Point| {
            point.client.as_ref().is_none_or(|sign| {
                !sign.is_saturation() && point.cpu_cores > NOTABLE_GAIN * self.reference.cpu_cores
            })
        };
        self.gain(figure) < NOTABLE_GAIN
            && self.others().any(|it| was_free(it) && figure(it) >= SAME_CEILING * least)
    }

    /// Returns true if the work's requests may have been split into transfers of a size at which
    /// the smaller probe's rate of transfers gives just the work's bytes.
    fn may_hide_a_split(&self) -> bool {
        let Some(smaller) = self.smaller.as_ref().filter(|_| !self.reference.is_size_known) else {
            return false;
        };
        let implied = self.reference.bytes_per_second / smaller.transfers_per_second();
        let is_a_power_of_two = (implied.log2() - implied.log2().round()).abs() < 0.2;
        is_a_power_of_two && implied > 0.85 * SMALLEST_SPLIT_BYTES
    }

    fn cause(&self) -> Cause {
        let bytes = |point: &Point| point.bytes_per_second;
        let transfers = Point::transfers_per_second;
        let Point { bytes_per_second, most_transfer_bytes, .. } = self.reference;
        let is_trusted = self.reference.client.is_none();
        match (
            self.stays(bytes, bytes_per_second),
            self.stays(transfers, bytes_per_second / most_transfer_bytes),
        ) {
            // Both limits are near, and the nearer one binds.
            (true, true) if self.gain(bytes) > self.gain(transfers) => Cause::Iops,
            (true, _) => Cause::Bandwidth,
            (false, true) => Cause::Iops,
            // Where only one way could be tried, it met the other limit, and so ruled that one out.
            _ if !is_trusted => Cause::Unknown,
            _ if self.may_hide_a_split() => Cause::Unknown,
            _ if self.larger.is_none() && self.gain(transfers) >= RULES_OUT => Cause::Bandwidth,
            _ if self.smaller.is_none() && self.gain(bytes) >= RULES_OUT => Cause::Iops,
            _ => Cause::Unknown,
        }
    }

    fn sentence(&self) -> String {
        let mut points: Vec<&Point> = self.others().chain([&self.reference]).collect();
        points.sort_by(|a, b| a.transfer_bytes.total_cmp(&b.transfer_bytes));
        let clause = |point: &&Point| {
            format!(
                "{} ({} a second) in transfers of {}",
                show_rate(point.bytes_per_second),
                show_number(point.transfers_per_second()),
                show_size(point.transfer_bytes)
            )
        };
        format!(
            "In probes, the storage delivered {}.",
            points.iter().map(clause).collect::<Vec<_>>().join(", and ")
        )
    }
}

impl Lab<'_> {
    fn try_sizes(&mut self, ladder: &Ladder) -> Result<Sizes> {
        let base = ladder.saturating().setting;
        let fastest = ladder.fastest().clone();
        let own_bytes = self.run.transfer_bytes;
        // The page cache can give the work smaller transfers than the same requests have without it.
        let is_larger_already = fastest.transfer_bytes >= OTHER_SIZE * self.run.most_transfer_bytes;
        let is_alike = !is_larger_already && OTHER_SIZE * fastest.transfer_bytes > own_bytes;
        let reference = match is_alike && fastest.bytes_per_second > self.run.bytes_per_second {
            true => Point { is_size_known: self.run.is_size_known, ..fastest.clone() },
            false => Point {
                client: fastest.client.clone(),
                cpu_cores: fastest.cpu_cores,
                ..self.run.clone()
            },
        };
        let size = reference.transfer_bytes;
        let rate = reference.bytes_per_second;

        let wanted = (size / STEP as f64).min(if reference.is_size_known {
            f64::MAX
        } else {
            SMALLEST_SPLIT_BYTES / 2.0
        });
        let small_bytes =
            (1 << wanted.max(1.0).log2().round() as u32).max(self.shape.least_request_bytes);
        let mut smaller = None;
        if small_bytes as f64 * OTHER_SIZE <= size {
            // As many transfers are in flight as before, and some more to keep the storage full.
            let splits = (base.request_bytes as f64 / size).ceil() as u64;
            let depth = base.depth * splits * STEP;
            let setting = Setting { request_bytes: small_bytes, depth, ..base };
            let lowest_rate = rate * small_bytes as f64 / size;
            smaller = self.probe(
                Change::SmallerRequests,
                self.draining_in_time(setting, lowest_rate),
                lowest_rate,
            )?;
        }

        let large_bytes = (base.request_bytes * STEP).min(self.shape.most_request_bytes);
        let is_split = fastest.is_split();
        let mut larger = is_larger_already.then_some((base.request_bytes, fastest));
        if larger.is_none() && !is_split && large_bytes as f64 >= OTHER_SIZE * size {
            let setting = Setting { request_bytes: large_bytes, depth: 2 * base.depth, ..base };
            let point =
                self.probe(Change::LargerRequests, self.draining_in_time(setting, rate), rate)?;
            let point = point.filter(|point| point.transfer_bytes >= NOTABLE_GAIN * size);
            larger = point.map(|point| (large_bytes, point));
        }
        Ok(Sizes { reference, smaller, larger })
    }

    /// Lowers the depth until the requests in flight drain within a probe's time.
    fn draining_in_time(&self, mut setting: Setting, lowest_rate: f64) -> Setting {
        while setting.depth > 2 && self.drain_seconds(&setting, lowest_rate) > setting.seconds / 2.0
        {
            setting.depth = setting.depth.div_ceil(2);
        }
        setting
    }

    /// Names the ceiling that the work met, if it met one.
    pub fn ceiling(&mut self, ladder: &Ladder) -> Result<Finding> {
        let own = self.run.bytes_per_second;
        let fastest = ladder.fastest();
        let link = fastest.link.as_ref().filter(|link| link.is_full());
        if let Some(link) = link.filter(|_| own >= NEAR_THE_CEILING * fastest.bytes_per_second) {
            return Ok(Finding::of_full_link(link));
        }
        let sizes = self.try_sizes(ladder)?;
        let is_near = own >= NEAR_THE_CEILING * sizes.reference.bytes_per_second;
        // Probes that get far less than the work did have not repeated it, or have met another limit.
        let is_repeated = 2.0 * ladder.top().point.bytes_per_second >= own;
        let is_at_a_ceiling = is_near && is_repeated && ladder.compares_depths;
        let cause = if is_at_a_ceiling { sizes.cause() } else { Cause::Unknown };
        let figures = sizes.sentence();
        Ok(match cause {
            Cause::Bandwidth => self.bandwidth(&figures),
            Cause::Iops => match self.nfs_slots(ladder)? {
                Some(found) => found,
                None => self.iops(&sizes, &figures),
            },
            _ => {
                let evidence = format!(
                    "The workload reached {}, and no single limit explains that. {figures}",
                    show_rate(own)
                );
                let advice = if self.shape.is_buffered
                    && (NOTABLE_GAIN..10.0).contains(&(fastest.bytes_per_second / own))
                {
                    format!(
                        "Direct I/O got {}: try `--io-mode direct`.",
                        show_rate(fastest.bytes_per_second)
                    )
                } else {
                    "See the storage's own statistics during a run.".into()
                };
                Finding::new(Cause::Unknown, evidence, advice)
            }
        })
    }

    fn bandwidth(&self, figures: &str) -> Finding {
        let evidence = format!(
            "Bandwidth did not rise with more requests in flight or with another request size. {figures}"
        );
        let need = self.subject.demand_bytes_per_second;
        let need =
            need.map_or(String::new(), |rate| format!(" This work needs {}.", show_rate(rate)));
        let advice = format!("Add drives or servers, or raise the bandwidth limit.{need}");
        let mut found = Finding::new(Cause::Bandwidth, evidence, advice);
        if self.job.watched.is_remote {
            found.add_evidence(Some(match &self.run.link {
                Some(link) => format!(
                    "The network link was not saturated: {}. The server and the network beyond that link cannot be told apart from here.",
                    link.describe()
                ),
                None => "No link of known speed carried the data, so the server and the network cannot be told apart.".into(),
            }));
        }
        found
    }

    fn iops(&self, sizes: &Sizes, figures: &str) -> Finding {
        let evidence = format!(
            "IOPS did not rise with more requests in flight or with another request size. {figures}"
        );
        let reference = &sizes.reference;
        let larger = sizes.larger.as_ref();
        let larger = larger
            .filter(|(_, it)| it.bytes_per_second >= NOTABLE_GAIN * reference.bytes_per_second);
        let mut found = Finding::new(Cause::Iops, evidence, "");
        found.advice = match (larger, self.subject.request_size) {
            (Some((_, point)), _) if self.shape.is_buffered => {
                format!("The page cache makes small transfers. Direct I/O got {}: try `--io-mode direct`.", show_rate(point.bytes_per_second))
            }
            (Some((bytes, point)), Some(arguments)) => {
                found.arguments = with_value(arguments, *bytes);
                found.foretold_bytes_per_second = self.foretell(reference, point.bytes_per_second);
                format!("Give `{}`{}.", found.arguments.join(" "), for_about(found.foretold_bytes_per_second))
            }
            (Some((bytes, point)), None) => format!(
                "Requests of {} got {}. Use larger requests, or raise the IOPS limit.",
                show_size(*bytes as f64),
                show_rate(point.bytes_per_second)
            ),
            (None, _) if reference.is_split() => {
                "The requests are split on their way to the storage, so larger ones would not help. Raise the IOPS limit.".into()
            }
            (None, _) => format!(
                "Raise the IOPS limit, or use larger files: twice the size would give up to {}.",
                show_rate(2.0 * reference.bytes_per_second)
            ),
        };
        found
    }

    /// An NFS client sends only so many calls at once, which also fixes the transfers a second.
    /// Then they queue in the client, and the server answers as fast as when it has little to do.
    fn nfs_slots(&mut self, ladder: &Ladder) -> Result<Option<Finding>> {
        let Some([queue, round_trip]) = self.run.nfs_seconds.filter(|[queue, trip]| queue > trip)
        else {
            return Ok(None);
        };
        let base = ladder.saturating();
        let request_seconds = base.setting.request_bytes as f64 / self.run.bytes_per_second;
        let depth = (round_trip / request_seconds / (STEP * self.hosts()) as f64) as u64;
        if depth == 0 {
            return Ok(None);
        }
        let lowest_rate = self.run.bytes_per_second / STEP as f64;
        let light =
            self.probe(Change::FewerInFlight, Setting { depth, ..base.setting }, lowest_rate)?;
        let unloaded = light.and_then(|point| point.nfs_seconds).map(|[_, round_trip]| round_trip);
        Ok(unloaded.filter(|&unloaded| round_trip < NOTABLE_GAIN * unloaded).map(|unloaded| {
            let evidence = format!(
                "Transfers waited {} to be sent, while the server took about as long to answer ({}) at a quarter of the load.",
                show_seconds(queue),
                show_seconds(unloaded)
            );
            let advice = "Let the NFS client send more at once: raise nfs.max_session_slots or \
                sunrpc.tcp_max_slot_table_entries, and the server's own number of slots.";
            Finding::new(Cause::ClientLimits, evidence, advice)
        }))
    }
}
