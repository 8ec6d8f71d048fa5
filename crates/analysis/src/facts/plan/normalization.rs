//! Detects strings that are equivalent, such as `1Gi` and `1024Mi`.

use std::net::IpAddr;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::facts::{Normalization, roles};

/// Returns how `old` and `new` differ if they are equivalent. `name` is the attribute's name, `old` is what the API
/// returned, and `new` is the configured value.
pub fn find_normalization(name: &str, old: &str, new: &str) -> Option<Normalization> {
    let remove_whitespace = |text: &str| text.split_whitespace().collect::<String>();
    let (mut old_compact, mut new_compact) = (remove_whitespace(old), remove_whitespace(new));
    if old_compact == new_compact {
        return Some(Normalization::Whitespace);
    }
    old_compact.make_ascii_lowercase();
    new_compact.make_ascii_lowercase();
    if old_compact == new_compact {
        return Some(Normalization::Case);
    }
    if is_same_quantity(old, new) || are_synonyms(name, &old_compact, &new_compact) {
        return Some(Normalization::Notation);
    }
    if is_reordered(old, new) {
        return Some(Normalization::Order);
    }
    if old.trim().contains(char::is_whitespace) || new.trim().contains(char::is_whitespace) {
        return None;
    }
    compare_names(name, &old_compact, &new_compact)
}

/// Whether BigQuery or firewall APIs treat the lower-case `old` and `new` as synonyms.
fn are_synonyms(name: &str, old: &str, new: &str) -> bool {
    let pairs: &[[&str; 2]] = match name {
        "type" => &[["integer", "int64"], ["float", "float64"], ["boolean", "bool"], ["record", "struct"]],
        "role" => &[
            ["reader", "roles/bigquery.dataviewer"],
            ["writer", "roles/bigquery.dataeditor"],
            ["owner", "roles/bigquery.dataowner"],
        ],
        "protocol" | "ip_protocol" => &[["-1", "all"], ["6", "tcp"], ["17", "udp"], ["1", "icmp"]],
        _ => &[],
    };
    pairs.iter().any(|pair| pair.contains(&old) && pair.contains(&new))
}

fn is_same_quantity(old: &str, new: &str) -> bool {
    fn parse_equal<T: PartialEq>(old: &str, new: &str, parse: impl Fn(&str) -> Option<T>) -> bool {
        parse(old).is_some_and(|old| Some(old) == parse(new))
    }
    let strip_punctuation = |text: &str| Some(text.trim().trim_matches('"').trim_end_matches(['.', '/']).to_owned());
    parse_equal(old, new, strip_punctuation)
        || parse_equal(old, new, parse_quantity)
        || parse_equal(old, new, |text| text.parse::<SignedDuration>().ok())
        || parse_equal(old, new, |text| text.parse::<Timestamp>().ok())
        || parse_equal(old, new, |text| text.trim_end_matches("/32").trim_end_matches("/128").parse::<IpAddr>().ok())
}

/// Parses a number with an optional Kubernetes unit, and returns it in thousandths.
fn parse_quantity(text: &str) -> Option<u128> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // 1.10 is a later version than 1.1, and not the same number.
    if unit.is_empty() && fraction.ends_with('0') && fraction.bytes().any(|digit| digit != b'0') {
        return None;
    }
    let thousandths: u128 = match unit {
        "m" => 1,
        "" => 1000,
        "k" | "M" | "G" | "T" => 1000_u128.pow(2 + "kMGT".find(unit)? as u32),
        "Ki" | "Mi" | "Gi" | "Ti" => 1000 << (10 + 10 * "KMGT".find(&unit[..1])?),
        _ => return None,
    };
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(thousandths)?;
    let divisor = 10_u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    scaled.is_multiple_of(divisor).then(|| scaled / divisor)
}

/// Whether the strings have the same comma-separated entries, or the same YAML lines, in any order.
fn is_reordered(old: &str, new: &str) -> bool {
    fn entries(text: &str, separator: char) -> Vec<String> {
        let entries = text.split(separator).map(|entry| entry.trim().replace(['"', '\''], ""));
        entries.filter(|entry| !entry.is_empty()).sorted().collect()
    }
    let is_yaml = |text: &str| {
        text.lines()
            .map(str::trim)
            .all(|line| line.is_empty() || line.starts_with('-') || line.ends_with(':') || line.contains(": "))
    };
    let separator = if old.trim().contains('\n') { '\n' } else { ',' };
    old.contains(separator) && (separator == ',' || is_yaml(old)) && entries(old, separator) == entries(new, separator)
}

/// Compares two lower-case resource names or paths.
fn compare_names(name: &str, old: &str, new: &str) -> Option<Normalization> {
    let (old_path, new_path) = (split_segments(old), split_segments(new));
    let is_number = |text: &str| text.len() >= 6 && text.bytes().all(|byte| byte.is_ascii_digit());
    if name.trim_end_matches("_id").ends_with("project") && is_number(old_path.last()?) != is_number(new_path.last()?) {
        return Some(Normalization::ProjectNumber);
    }
    let (long, short) = if old_path.len() >= new_path.len() { (&old_path, &new_path) } else { (&new_path, &old_path) };
    let is_resource_path = |path: &[&str]| {
        path.iter().any(|part| {
            matches!(
                *part,
                "projects"
                    | "subscriptions"
                    | "global"
                    | "regions"
                    | "zones"
                    | "locations"
                    | "folders"
                    | "organizations"
                    | "arn"
            )
        })
    };
    let is_short_form = is_resource_path(long) || short.len() == 1 && long.len() > 1 && !is_file_or_image(name);
    let is_qualified = long.last() == short.last() && is_subsequence(short, long);
    if is_qualified && (is_short_form || long == short) || is_account_root(long, short) {
        return Some(Normalization::Qualification);
    }
    let find_project = |path: &[&str]| path.iter().position(|part| *part == "projects");
    if let (Some(old_index), Some(new_index)) = (find_project(&old_path), find_project(&new_path))
        && let ([old_project, old_rest @ ..], [new_project, new_rest @ ..]) =
            (&old_path[old_index + 1..], &new_path[new_index + 1..])
        && old_rest == new_rest
        && (is_number(old_project) != is_number(new_project) || *old_project == "-" || *new_project == "-")
    {
        return Some(if is_number(old_project) || is_number(new_project) {
            Normalization::ProjectNumber
        } else {
            Normalization::Qualification
        });
    }
    is_alias(name, &old_path, &new_path).then_some(Normalization::Alias)
}

/// Splits a self link, an ARN or a name into segments, without the host and version of a Google API.
fn split_segments(text: &str) -> Vec<&str> {
    let path = text.split_once("googleapis.com/").map_or(text, |(_, path)| path);
    let path = path.find("projects/").filter(|_| path.len() < text.len()).map_or(path, |offset| &path[offset..]);
    let is_typed = path.starts_with("arn:") || path.contains('@');
    path.split(|c| c == '/' || is_typed && c == ':').filter(|part| !part.is_empty()).collect()
}

/// Whether the attribute `name` holds a path in which every segment matters, not only the last.
fn is_file_or_image(name: &str) -> bool {
    roles::path_contains_word(name, "path file filename dir source image key prefix url")
}

fn is_subsequence(short: &[&str], long: &[&str]) -> bool {
    let mut rest = long.iter();
    short.iter().all(|part| rest.any(|other| other == part))
}

/// Whether `long` is the root ARN that AWS substitutes for the account id `short`.
fn is_account_root(long: &[&str], short: &[&str]) -> bool {
    matches!((long, short), (["arn", .., account, "root"], [id]) if account == id)
}

fn is_alias(name: &str, old: &[&str], new: &[&str]) -> bool {
    let (Some(resolved), Some(requested)) = (old.last(), new.last()) else { return false };
    let extends = |separator: char| resolved.strip_prefix(requested).is_some_and(|rest| rest.starts_with(separator));
    let is_family = old.contains(&"images") && (new.contains(&"family") || !new.contains(&"images"));
    let family_words = || {
        is_subsequence(
            &requested.split('-').filter(|word| *word != "lts").collect_vec(),
            &resolved.split('-').collect_vec(),
        )
    };
    is_family && family_words() || name.contains("version") && (extends('.') || extends('-') || *requested == "latest")
}

#[cfg(test)]
mod tests {
    use super::Normalization::*;

    #[test]
    fn distinguishes_normalization_from_edits() {
        let link = "https://www.googleapis.com/compute/v1/projects/shop/global/networks/core";
        let image =
            "https://www.googleapis.com/compute/v1/projects/debian-cloud/global/images/debian-12-bookworm-v20240110";
        for (name, old, new, expected) in [
            ("filter", "a AND b", "a  AND b\n", Some(Whitespace)),
            ("location", "westeurope", "West Europe", Some(Case)),
            ("memory", "1Gi", "1024Mi", Some(Notation)),
            ("cpu", "500m", "0.5", Some(Notation)),
            ("ttl", "3600s", "1h", Some(Notation)),
            ("at", "2025-01-01T00:00:00Z", "2025-01-01T01:00:00+01:00", Some(Notation)),
            ("name", "example.com.", "example.com", Some(Notation)),
            ("zones", "a,b", "b, a", Some(Order)),
            ("network", link, "core", Some(Qualification)),
            ("network", link, "shop/core", Some(Qualification)),
            ("network", link, &link.replace("v1", "beta"), Some(Qualification)),
            ("kms_key_id", "arn:aws:kms:eu-west-1:111122223333:key/k1", "k1", Some(Qualification)),
            ("principal", "arn:aws:iam::111122223333:root", "111122223333", Some(Qualification)),
            ("network", link, "projects/604918273551/global/networks/core", Some(ProjectNumber)),
            ("project", "604918273551", "shop", Some(ProjectNumber)),
            ("image", image, "debian-cloud/debian-12", Some(Alias)),
            ("engine_version", "8.0.35", "8.0", Some(Alias)),
            ("image", image, "debian-cloud/debian-13", None),
            ("network", link, "projects/other/global/networks/core", None),
            ("network", link, "edge", None),
            ("image", "nginx", "mirror.example.com/nginx", None),
            ("version", "1.1", "1.10", None),
            ("range", "10.0.0.0/16", "10.1.0.0/16", None),
            ("script", "stop\nstart", "start\nstop", None),
        ] {
            assert_eq!(super::find_normalization(name, old, new), expected, "{old} and {new}");
        }
    }
}
