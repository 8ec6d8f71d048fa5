//! Decides which values may be printed as keys. They are the only values that tfchurn shows, so a value is rejected
//! unless it is recognized as a name.

use tfchurn_formats::{Path, Step};

pub const MAX_KEY_BYTES: usize = 100;

/// The last words of attributes that hold names, in order of preference as a key.
const NAME_WORDS: &str = "name subnetwork subnet member role service email user username account group bucket topic \
                          subscription queue dataset table database repository repo namespace project folder network \
                          host hostname domain zone region location environment env team app filename cidr port";

/// Attributes that store arbitrary values from the configuration.
const PASSTHROUGH_ATTRIBUTES: [&str; 4] = ["input", "triggers", "triggers_replace", "keepers"];

const SECRET_WORDS: [&str; 12] =
    ["pass", "pwd", "secret", "token", "credential", "private", "auth", "key", "cert", "salt", "webhook", "seed"];

const TOKEN_PREFIXES: [&str; 12] =
    ["ya29.", "eyJ", "AKIA", "ASIA", "AIza", "ghp_", "ghs_", "glpat-", "xox", "sk-", "sk_", "hvs."];

fn list_path_keys(path: &Path) -> impl DoubleEndedIterator<Item = &str> {
    path.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
}

/// Returns the preference of `path` as a key, where lower is better, or `None` if it does not end in a name word.
pub fn get_name_rank(path: &Path) -> Option<usize> {
    // AWS names an object by its `Name` tag.
    let attribute = list_path_keys(path).next_back().map(|key| if key == "Name" { "name" } else { key })?;
    let noun = attribute.trim_end_matches("_id").trim_end_matches("_range").rsplit(['_', '-']).next()?;
    let rank = NAME_WORDS.split(' ').position(|word| word == noun || noun.strip_suffix('s') == Some(word))?;
    Some(2 * rank + usize::from(attribute != noun || path.0.len() > 1))
}

/// Whether `path` is inside one of [`PASSTHROUGH_ATTRIBUTES`].
pub(super) fn is_passthrough(path: &Path) -> bool {
    list_path_keys(path).next().is_some_and(|attribute| PASSTHROUGH_ATTRIBUTES.contains(&attribute))
}

pub fn contains_secret_word(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

pub fn is_secret_path(path: &Path) -> bool {
    // In Secret Manager, `secret_id` is the secret's name and not its value.
    path.0 != [Step::Key("secret_id".into())] && list_path_keys(path).any(contains_secret_word)
}

/// Whether `keys`, the values at `path`, may be printed. The caller checks the sensitive marks.
/// `is_in_ids` says that each is part of its object's `id`, which Terraform prints in every plan.
pub fn are_printable(path: &Path, keys: &[Option<&str>], is_in_ids: bool) -> bool {
    let is_name = is_in_ids || get_name_rank(path).is_some();
    let is_printable = |key: &&str| is_name_like(key) && (is_name || is_passthrough(path) && is_lowercase_name(key));
    !is_secret_path(path) && keys.iter().any(Option::is_some) && keys.iter().flatten().all(is_printable)
}

pub(super) fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
}

/// Whether `text` is short, has no random-looking word, and is not a UUID, a token or a URL with credentials.
fn is_name_like(text: &str) -> bool {
    let is_readable_word = |word: &str| {
        let get_class = |character: char| (character.is_numeric(), character.is_uppercase());
        let class_changes =
            word.chars().zip(word.chars().skip(1)).filter(|(a, b)| get_class(*a) != get_class(*b) && !a.is_uppercase());
        let max_length = if word.chars().any(char::is_numeric) { 15 } else { 32 };
        word.chars().count() <= max_length && class_changes.count() <= 3
    };
    let has_userinfo = text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'));
    let is_uuid = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    (1..=MAX_KEY_BYTES).contains(&text.len())
        && split_words(text).all(is_readable_word)
        && !(has_userinfo || is_uuid || text.contains(['=', '?', '\n']))
        && !TOKEN_PREFIXES.iter().any(|prefix| text.starts_with(prefix))
}

/// Whether `text` has only lowercase words and numbers of up to 3 digits. Required where the path has no name word.
fn is_lowercase_name(text: &str) -> bool {
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_number = |word: &str| word.len() <= 3 && word.bytes().all(|byte| byte.is_ascii_digit());
    text.len() <= 40 && text.split(['-', '_', '.', '/', '@']).all(|word| is_word(word) || is_number(word))
}
