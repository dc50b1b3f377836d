//! Secrets that are a word or a part of one: a flag's argument, a URL's login, a service's token.

use super::values::{is_literal, value_at};
use crate::secrets::names::{is_among, is_name_character, is_placeholder, is_secret};
use std::ops::Range;

/// Programs that take a password after a flag of one letter.
const SHORT_FLAGS: [(&str, &str); 4] = [
    ("-p", "sshpass mysql mysqldump mysqladmin mariadb mongo mongosh login"),
    ("-P", "ipmitool"),
    ("-a", "redis-cli"),
    ("-w", "ldapsearch"),
];
/// These flags take `user:password`, or Samba's `user%password`.
const LOGIN_FLAGS: &str = "-u -U --user --proxy-user";
/// A login can also follow these in the same word. The last two are options of `mount`.
const LOGIN_PREFIXES: &str = "-u -U --user= --proxy-user= user= username=";
/// The rest of such a URL is all that is needed to post to it.
const WEBHOOKS: &str = "hooks.slack.com/services/ /api/webhooks/ /webhookb2/";
/// After one of these come a name and then its value.
const SETTERS: &str = "-env -genv -mca --mca setenv";
/// In a message, these follow the name of a flag.
const PROSE: &str = "and are cannot does for has in is must needs or takes to token tokens with";
/// Before the `@`, these schemes have a bucket, a container or a user that is no token.
const SCHEMES_WITHOUT_TOKENS: &str = "abfs abfss az git+ssh rsync s3 scp sftp ssh wasb wasbs";
/// The tokens of GitHub, GitLab, Hugging Face, Slack, OpenAI, AWS and Google, and JSON web tokens.
const TOKEN_PREFIXES: &str = "ghp_ gho_ ghr_ ghs_ ghu_ github_pat_ glpat- hf_ xoxb- xoxp- sk- \
    AKIA ASIA AIza ya29. eyJ";
/// A token of one of those services, or one in place of a user's name, is at least this long.
const SHORTEST_TOKEN: usize = 20;

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\'', '[', ','])
}

/// Returns true if `flag` takes a password in a command that has these words `before` it.
fn is_password_flag(before: &str, flag: &str) -> bool {
    let has_program = |programs| {
        let command = before.rsplit(['|', ';', '&']).next().unwrap_or_default();
        let mut words = command.split([' ', '/']).map(unquoted);
        // What follows sshpass is another command, with flags of its own.
        words.rfind(|&word| is_among(programs, word) || is_among("ssh scp", word))
    };
    let programs = SHORT_FLAGS.iter().find(|entry| entry.0 == flag).map(|entry| entry.1);
    programs.is_some_and(|all| has_program(all).is_some_and(|program| is_among(all, program)))
}

/// Where the password begins in `user:password` or `user%password`.
fn password_in_login(login: &str) -> Option<usize> {
    let start = login.find([':', '%'])? + 1;
    // Docker takes the numbers of a user and a group there.
    let is_ids = login.chars().all(|c| c.is_ascii_digit() || c == ':');
    (!is_ids && !is_placeholder(&login[start..])).then_some(start)
}

/// Also true for a group of short flags that ends in one, as in `curl -su`.
fn is_login_flag(flag: &str) -> bool {
    let others = flag.strip_prefix('-').and_then(|letters| letters.strip_suffix('u'));
    is_among(LOGIN_FLAGS, flag)
        || others.is_some_and(|letters| letters.chars().all(|c| c.is_ascii_alphabetic()))
}

/// Where a secret begins in `word`, judged by the words `before` it. It runs to the word's end.
pub(in crate::secrets) fn argument_secret(before: &str, word: &str) -> Option<usize> {
    if word.len() > 2 && word.get(..2).is_some_and(|flag| is_password_flag(before, flag)) {
        return Some(2);
    }
    let login = LOGIN_PREFIXES.split(' ').find_map(|prefix| word.strip_prefix(prefix));
    if let Some((login, start)) = login.zip(login.and_then(password_in_login)) {
        return Some(word.len() - login.len() + start);
    }
    let mut earlier = before.split_whitespace().rev().map(unquoted);
    let last = earlier.next()?;
    let is_usage = word.starts_with('<') || word.starts_with("--");
    if is_usage || is_placeholder(word) || is_among(PROSE, word) {
        return None;
    }
    if is_login_flag(last) {
        return password_in_login(word);
    }
    let is_set = match (earlier.next(), earlier.next()) {
        (Some("set"), Some("configure")) => true,
        // rclone takes a remote's settings as pairs of words.
        _ if before.contains(" config create ") || before.contains(" config update ") => true,
        (setter, _) => setter.is_some_and(|setter| is_among(SETTERS, setter)),
    };
    let is_name = (is_set || last.starts_with('-')) && last.chars().all(is_name_character);
    let is_encoded = word.len() >= 8 && word.chars().skip(1).any(|c| !c.is_ascii_lowercase());
    let is_hidden = is_name && is_secret(last, word)
        || is_password_flag(before, last)
        || last.eq_ignore_ascii_case("bearer")
        || last == "Basic" && is_encoded;
    is_hidden.then_some(0)
}

/// The secrets in `user:password@host`. Without a scheme, only a password counts.
fn login_secrets(scheme: Option<&str>, rest: &str) -> Vec<Range<usize>> {
    let authority = rest.split('/').next().unwrap_or_default();
    // A password that was not escaped can have a slash, where a port has only digits.
    let has_bad_port = authority.rsplit_once(':').is_some_and(|(_, port)| {
        scheme.is_some() && !port.ends_with(']') && port.parse::<u16>().is_err()
    });
    let Some(end) = authority.rfind('@').or(rest.rfind('@').filter(|_| has_bad_port)) else {
        return Vec::new();
    };
    let (user, password) = rest[..end].split_once(':').unwrap_or((&rest[..end], ""));
    let may_be_token = scheme.is_some_and(|scheme| !is_among(SCHEMES_WITHOUT_TOKENS, scheme));
    let is_token = user.len() >= SHORTEST_TOKEN || matches!(password, "" | "x-oauth-basic");
    let mut secrets = Vec::new();
    if may_be_token && is_token && !is_placeholder(user) {
        secrets.push(0..user.len());
    }
    // An image is written as name:tag@sha256:digest.
    if !is_placeholder(password) && !rest[end..].starts_with("@sha256:") {
        secrets.push(end - password.len()..end);
    }
    secrets
}

fn logins_in(word: &str) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    let mut add = |scheme: Option<&str>, start: usize| {
        let rest = word[start..].split("://").next().unwrap_or_default();
        let found = login_secrets(scheme, rest).into_iter();
        secrets.extend(found.map(|secret| start + secret.start..start + secret.end));
    };
    for (at, separator) in word.match_indices("://") {
        let mut before = word[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '+');
        add(before.next(), at + separator.len());
    }
    if !word.contains("://") {
        // An SMB share is written as //user:password@server/share.
        add(None, word.find("//").map_or(0, |at| at + 2));
    }
    secrets
}

/// The pieces of `line` between separators, each with its offset.
fn pieces(line: &str, is_separator: fn(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    let all = line.split(is_separator).map(move |piece| {
        let start = offset;
        offset += piece.len() + 1;
        (start, piece)
    });
    all.filter(|(_, piece)| !piece.is_empty())
}

fn is_token(word: &str) -> bool {
    word.len() >= SHORTEST_TOKEN
        && word.contains(|c: char| c.is_ascii_uppercase() || c.is_ascii_digit())
        && TOKEN_PREFIXES.split(' ').any(|prefix| word.starts_with(prefix))
}

pub(super) fn secret_words(line: &str) -> Vec<Range<usize>> {
    let tokens = pieces(line, |c| !is_name_character(c)).filter(|(_, word)| is_token(word));
    let mut secrets: Vec<_> = tokens.map(|(start, word)| start..start + word.len()).collect();
    for (start, word) in pieces(line, |c| c == ' ') {
        if word.contains('@') {
            let found = logins_in(word).into_iter();
            secrets.extend(found.map(|secret| start + secret.start..start + secret.end));
        }
        if let Some((_, rest)) = WEBHOOKS.split(' ').find_map(|path| word.split_once(path)) {
            let from = start + word.len() - rest.len();
            secrets.push(from..from + rest.find(['"', '\'', '\\']).unwrap_or(rest.len()));
        }
        // A quoted argument is only measured once the words before it call for a secret.
        if argument_secret(&line[..start], word).is_some() {
            let value = value_at(line, start, " ");
            let offset = argument_secret(&line[..start], &line[value.clone()]);
            let offset = offset.or(is_literal(line, &value).then_some(0));
            secrets.extend(offset.map(|offset| value.start + offset..value.end));
        }
    }
    secrets
}
