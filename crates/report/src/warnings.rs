//! A record's warnings, as people read them.

use feedbench_core::record::{Code, Warning};

/// Returns each warning's code and message. Those that differ only in their subject become one.
pub fn grouped<'a>(warnings: impl IntoIterator<Item = &'a Warning>) -> Vec<(&'a Code, String)> {
    let mut groups: Vec<(&Code, Vec<&str>, &str)> = Vec::new();
    for Warning { code, subject, message, .. } in warnings {
        let split =
            |subject: &'a str| Some((subject, message.strip_prefix(subject)?.strip_prefix(": ")?));
        let Some((subject, text)) = subject.as_deref().and_then(split) else {
            groups.push((code, Vec::new(), message));
            continue;
        };
        match groups.iter_mut().find(|(_, subjects, known)| !subjects.is_empty() && *known == text)
        {
            Some((_, subjects, _)) => subjects.push(subject),
            None => groups.push((code, vec![subject], text)),
        }
    }
    let worded = |(code, subjects, text): (&'a Code, Vec<&str>, &str)| match subjects[..] {
        [] => (code, text.into()),
        _ => (code, format!("{}: {text}", subjects.join(", "))),
    };
    groups.into_iter().map(worded).collect()
}

pub fn messages_of(warnings: &[Warning]) -> Vec<String> {
    grouped(warnings).into_iter().map(|(_, message)| message).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_text_about_several_subjects_is_said_once() {
        let warnings = [("a", "Busy."), ("", "Busy."), ("b", "Idle."), ("c", "Busy.")]
            .map(|(subject, text)| Warning::new(Code::Holes, text).about(subject));
        assert_eq!(messages_of(&warnings), ["a, c: Busy.", "Busy.", "b: Idle."]);
    }
}
