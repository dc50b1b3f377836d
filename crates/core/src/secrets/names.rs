//! Decides from the name of a key, variable, flag or header whether its value is a secret.

use heck::ToSnakeCase;

/// These count anywhere in a name, also across its words.
const PARTS: &str = "password passwd passphrase passcode secret credential connectionstring \
    connstr apikey accesskey privatekey accountkey accesstoken apitoken authtoken authorization \
    bearer cookie signature webhook basicauth authheader tokenid";
/// These count as a word of a name.
const WORDS: &str = "auth cred creds hmac jwt keys otp psk pw";
/// These count only as its last word, since `I_MPI_PIN_DOMAIN` and `sas_disks` are no secrets.
const LAST_WORDS: &str = "pat pin sas sig";
/// These count as a word or as its end, as in `SSHPASS`.
const ENDINGS: &str = "key pass pwd token";
const HARMLESS_WORDS: &str = "askpass bypass";
/// A name that ends with one of these says where a secret is kept, or what it is like.
const DESCRIPTIONS: &str = "algorithm authentication bits bytes checking count dir directory file \
    filename files folder format len length method mode name path paths policy prefix rate \
    seconds size sock socket stdin timeout ttl type version";
/// These values switch something, or stand for a value in a message.
const PLACEHOLDERS: &str = "true false yes no on off none null value redacted";
/// OCI names its way of signing under `auth`.
const OCI_METHODS: &str = "api_key user_principal security_token instance_principal \
    instance_obo_user resource_principal oke_workload_identity";

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

pub(super) fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

/// The words of a name in any case style, in lower case and without numbers at their ends.
fn words(name: &str) -> Vec<String> {
    let snake = name.to_snake_case();
    let words = snake.split('_').map(|word| word.trim_matches(|c: char| c.is_ascii_digit()));
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

fn is_description(words: &[String]) -> bool {
    words.last().is_some_and(|last| is_among(DESCRIPTIONS, last))
}

/// Returns true for a name such as `key_file`, whose value is no secret wherever it stands.
pub(super) fn only_describes(name: &str) -> bool {
    is_description(&words(name))
}

fn name_a_secret(words: &[String]) -> bool {
    let joined = words.concat();
    let is_telling = |word: &String| {
        let has_ending = ENDINGS.split(' ').any(|ending| word.ends_with(ending));
        is_among(WORDS, word) || has_ending && !is_among(HARMLESS_WORDS, word)
    };
    let has_part = PARTS.split(' ').any(|part| joined.contains(part));
    let has_last_word = words.last().is_some_and(|last| is_among(LAST_WORDS, last));
    !is_description(words) && (has_part || has_last_word || words.iter().any(is_telling))
}

pub fn is_secret_name(name: &str) -> bool {
    name_a_secret(&words(name))
}

/// The length of the `$NAME`, `${NAME}` or `{{ name }}` that `text` starts with.
pub(super) fn reference_len(text: &str) -> Option<usize> {
    if text.starts_with("{{") {
        let len = text.find("}}")? + 2;
        return (!text[..len].contains(['"', '\''])).then_some(len);
    }
    let is_of_variable = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
    let name = text.strip_prefix("${").or(text.strip_prefix('$'))?;
    let rest = name.trim_start_matches(is_of_variable);
    let rest = if text.starts_with("${") { rest.strip_prefix('}')? } else { rest };
    name.starts_with(|c: char| c.is_ascii_uppercase()).then_some(text.len() - rest.len())
}

/// Returns true if the value only stands for another, or is a switch.
pub(super) fn is_placeholder(value: &str) -> bool {
    value.is_empty()
        || is_among(PLACEHOLDERS, &value.to_ascii_lowercase())
        || reference_len(value) == Some(value.len())
}

fn is_quantity(value: &str) -> bool {
    let first = value.split(' ').next().unwrap_or_default();
    first.trim_end_matches(['k', 'K', 'M']).replace(',', "").parse::<f64>().is_ok()
}

/// Returns true if some value makes a secret under this name.
pub(super) fn may_be_secret(name: &str) -> bool {
    let words = words(name);
    name_a_secret(&words) || words.last().is_some_and(|last| last == "tokens")
}

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    match name.trim_start_matches('-') {
        _ if !may_be_secret(name) || is_placeholder(value) => false,
        // The shell keeps its folder there, and ODBC a password.
        "PWD" | "OLDPWD" => !value.starts_with('/'),
        "auth" => !is_among(OCI_METHODS, value),
        // A number of tokens is a language model's.
        _ => is_secret_name(name) || !is_quantity(value),
    }
}
