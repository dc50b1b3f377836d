//! What to suggest in an error: the name that was meant, or a command to run.

use crate::Error;

/// Beyond this many, a list of the valid names is noise.
const MOST_NAMES_LISTED: usize = 12;

/// The valid name that `typed` most likely stands for.
pub fn nearest<'a>(typed: &str, valid: &[&'a str]) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| {
        let whole = strsim::normalized_damerau_levenshtein(&typed, name);
        // People leave out or mistake the section of a dotted key.
        whole.max(0.95 * strsim::normalized_damerau_levenshtein(leaf(&typed), leaf(name)))
    };
    let scored = valid.iter().rev().map(|name| (likeness(name), *name));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 >= 0.45).map(|best| best.1)
}

fn leaf(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

/// "unknown model 'unet'; did you mean 'unet3d'? Known: …"
pub fn unknown(what: &str, typed: &str, valid: &[&str]) -> Error {
    let typed: String = typed.chars().take(100).collect();
    let guess = nearest(&typed, valid);
    let mut message = format!("unknown {what} '{typed}'");
    message += &guess.map_or(".".into(), |name| format!("; did you mean '{name}'?"));
    if guess.is_none() || valid.len() <= MOST_NAMES_LISTED {
        message += &format!(" Known: {}", valid.join(", "));
    }
    Error::input(message)
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || "/._-=:,+@".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_words_stay_words() {
        assert_eq!(shell_word("/mnt/a"), "/mnt/a");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
    }

    #[test]
    fn finds_typos_and_keys_without_their_section() {
        let valid = ["train.epochs", "reader.read_threads", "unet3d"];
        assert_eq!(nearest("Unet", &valid), Some("unet3d"));
        assert_eq!(nearest("epochs", &valid), Some("train.epochs"));
        assert_eq!(nearest("reader.read_thread", &valid), Some("reader.read_threads"));
        assert_eq!(nearest("zzz", &valid), None);
    }
}
