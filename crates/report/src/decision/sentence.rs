//! Who is better, by how much and with what interval, in one sentence.

use super::Standing;
use crate::compare::Figure;
use crate::compare::estimate::is_clear;
use crate::words::{in_sentence, listed, percentage};
use feedbench_core::units::show_number;

/// The places of the sides that have the figure.
pub fn best_first(figure: &Figure) -> Vec<usize> {
    let sign = if figure.higher_is_better { -1.0 } else { 1.0 };
    let keyed = figure.sides.iter().enumerate();
    let mut keyed: Vec<_> =
        keyed.filter_map(|(place, it)| Some((sign * it.value?, place))).collect();
    keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
    keyed.into_iter().map(|(_, place)| place).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Each has the places of the best side and of the next.
    Clear([usize; 2]),
    Unrepeated([usize; 2]),
    Unclear,
    Lone,
}

/// How the best side stands to the next in one figure.
pub struct Outcome {
    kind: Kind,
    label: String,
    /// Such as "by 52% (41% to 64%)".
    lead: String,
    /// The sides that are not the best.
    behind: Vec<usize>,
}

fn lead_words(ratio: f64, interval: Option<[f64; 2]>) -> String {
    if ratio.is_infinite() {
        return "(the lower figure is 0)".into();
    }
    let is_factor = ratio >= 2.0;
    let show = |ratio: f64| if is_factor { show_number(ratio) } else { percentage(ratio - 1.0) };
    let ends = interval.map(|ends| format!(" ({})", ends.map(show).join(" to ")));
    let kind = if is_factor { "a factor of " } else { "" };
    format!("by {kind}{}{}", show(ratio), ends.unwrap_or_default())
}

impl Outcome {
    pub fn of(figure: &Figure) -> Self {
        let order = best_first(figure);
        let label = in_sentence(&figure.ranked.label);
        let [best, next, ..] = order[..] else {
            return Self { kind: Kind::Lone, label, lead: String::new(), behind: Vec::new() };
        };
        let lead_over = |other: usize| {
            let pair = if figure.higher_is_better { [best, other] } else { [other, best] };
            let [more, less] = pair.map(|at| figure.sides[at].estimate.expect("it has the figure"));
            (more.value / less.value, more.interval_of_ratio(&less))
        };
        let (ratio, interval) = lead_over(next);
        // A side further behind can be so noisy that it may be the best.
        let leads: Vec<_> = order[1..].iter().map(|&other| lead_over(other)).collect();
        let is_ahead = leads.iter().all(|lead| lead.0 > 1.0 && lead.1.is_none_or(is_clear));
        let is_proven = leads.iter().all(|lead| lead.1.is_some() || lead.0.is_infinite());
        let kind = match (is_ahead, is_proven) {
            (false, _) => Kind::Unclear,
            (true, true) => Kind::Clear([best, next]),
            (true, false) => Kind::Unrepeated([best, next]),
        };
        Self { kind, label, lead: lead_words(ratio, interval), behind: order[1..].into() }
    }

    pub fn winner(&self) -> Option<usize> {
        if let Kind::Clear([best, _]) = self.kind { Some(best) } else { None }
    }
}

fn clause(kind: Kind, outcomes: &[&Outcome], systems: &[Standing]) -> String {
    let labels = listed(&outcomes.iter().map(|it| &it.label).collect::<Vec<_>>());
    let leads = outcomes.iter().map(|it| format!("in {} {}", it.label, it.lead));
    let leads = listed(&leads.collect::<Vec<_>>());
    let has_others = systems.len() > 2;
    let names = |pair: [usize; 2]| pair.map(|place| systems[place].name.as_str());
    match kind {
        Kind::Clear(pair) => match names(pair) {
            [best, next] if has_others => format!("{best} is the best, ahead of {next} {leads}"),
            [best, next] => format!("{best} is better than {next} {leads}"),
        },
        Kind::Unrepeated(pair) => {
            let [best, next] = names(pair);
            format!(
                "{best} measured better than {next} {leads}, but there are too few repeats to tell \
                 that from noise"
            )
        }
        Kind::Unclear if has_others => format!("no clear difference among the best in {labels}"),
        Kind::Unclear => format!("no clear difference in {labels}"),
        Kind::Lone => format!("only one has a figure for {labels}"),
    }
}

pub fn of(outcomes: &[Outcome], systems: &[Standing]) -> String {
    let names_of = |is_meant: &dyn Fn(usize, &Standing) -> bool| {
        let meant = systems.iter().enumerate().filter(|(place, it)| is_meant(*place, it));
        let mut names: Vec<&str> = meant.map(|(_, system)| system.name.as_str()).collect();
        if names.len() > 4 {
            names.splice(3.., ["others"]);
        }
        (!names.is_empty()).then(|| listed(&names))
    };
    if let Some(names) = names_of(&|_, system| system.is_not_the_storage) {
        return format!("No winner, since the figures of {names} are not the storage's alone.");
    }
    let mut kinds: Vec<Kind> = Vec::new();
    for outcome in outcomes {
        kinds.extend((!kinds.contains(&outcome.kind)).then_some(outcome.kind));
    }
    kinds.sort_by_key(|kind| matches!(kind, Kind::Unclear | Kind::Lone));
    let of_kind = |&kind: &Kind| {
        let alike: Vec<&Outcome> = outcomes.iter().filter(|it| it.kind == kind).collect();
        clause(kind, &alike, systems)
    };
    let mut clauses: Vec<String> = kinds.iter().map(of_kind).collect();
    if matches!(kinds[0], Kind::Unclear | Kind::Lone) {
        let initial = clauses[0][..1].to_uppercase();
        clauses[0].replace_range(..1, &initial);
    }
    let is_behind = |place| outcomes.iter().any(|outcome| outcome.behind.contains(&place));
    let held_back = names_of(&|place, system| system.may_do_more && is_behind(place));
    clauses.extend(held_back.map(|names| format!("{names} may do more than was measured")));
    clauses.join("; ") + "."
}
