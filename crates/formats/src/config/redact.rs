//! Reduces a module's source address to the parts that cannot hold a credential.
//!
//! Any part of a URL can hold a token, so this is an allow-list: registry addresses, local paths and repositories on
//! public forges are kept, and any other source is reduced to its host.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

/// Replaces a source that has no valid host.
const WITHHELD: &str = "(source withheld)";

/// The sources that are kept. The match ends where the known-safe part ends.
static ALLOWED_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"[A-Za-z0-9_.-]{1,100}";
    let git_scheme = r"(?:git::)?(?:(?:https?|ssh)://)?";
    let subdirectory = format!(r"(?://{name}(?:/{name}){{0,8}})?");
    let alternatives = [
        // GitLab nests groups, so only the `.git` suffix shows where the repository's path ends.
        format!(r"{git_scheme}gitlab\.com[:/]{name}(?:/{name}){{1,5}}\.git{subdirectory}(?:$|/)"),
        format!(r"{git_scheme}(?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org)[:/]{name}/{name}{subdirectory}"),
        format!(r"(?:file://|\.\.?)?(?:/{name}){{1,16}}/?$"),
        format!(r"[A-Za-z0-9_-]{{1,64}}/[A-Za-z0-9_-]{{1,64}}/[a-z0-9]{{1,64}}{subdirectory}$"),
    ];
    compile(&format!("^(?:{})", alternatives.join("|")))
});

/// A private registry's `host/namespace/name/system`. Only a version distinguishes it from a URL without a scheme.
static PRIVATE_REGISTRY: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r"^[A-Za-z0-9.-]{1,253}(?::[0-9]{1,5})?(?:/[A-Za-z0-9_-]{1,64}){2}/[a-z0-9]{1,64}(?://[A-Za-z0-9_./-]{1,200})?$",
    )
});

/// Splits a source into its getter and scheme, its user information, and the rest up to any query or fragment.
static SOURCE: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^((?:[A-Za-z0-9]+::)?(?:[A-Za-z0-9+]+://)?)(?:[^/?#]*@)?([^?#]*)"));

static VERSION_SUFFIX: LazyLock<Regex> =
    LazyLock::new(|| compile(r" (v?[0-9]{1,10}\.[0-9]{1,10}(?:\.[0-9]{1,14}(?:[-+][0-9A-Za-z.+-]{1,40})?)?)$"));

/// A `ref` argument is arbitrary text, so it is kept only when it is a release number.
static RELEASE_REF: LazyLock<Regex> = LazyLock::new(|| compile(r"[?&]ref=(v?[0-9]{1,4}(?:\.[0-9]{1,4}){1,2})(?:&|$)"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Formats a module's `source` and registry `version` for display, as `SOURCE` or `SOURCE VERSION`.
pub(super) fn describe_module(source: &str, version: Option<&str>) -> String {
    let release_ref = || Some(RELEASE_REF.captures(source)?.get(1)?.as_str());
    let version = version.filter(|version| VERSION_SUFFIX.is_match(&format!(" {version}")) && !version.contains(' '));
    format_module(source, version.or_else(release_ref))
}

/// Redacts a `SOURCE` or `SOURCE VERSION` string that any release stored. Redacting the result again changes nothing.
pub fn redact_module(stored: &str) -> String {
    match VERSION_SUFFIX.find(stored) {
        Some(suffix) => format_module(&stored[..suffix.start()], Some(suffix.as_str().trim_start())),
        None => format_module(stored, None),
    }
}

fn format_module(source: &str, version: Option<&str>) -> String {
    let source = redact_source(source, version.is_some());
    version.map_or_else(|| source.clone(), |version| format!("{source} {version}"))
}

fn redact_source(source: &str, has_version: bool) -> String {
    let Some((_, [scheme, location])) = SOURCE.captures(source).map(|captures| captures.extract()) else {
        return WITHHELD.into();
    };
    let public_registries = ["registry.terraform.io/", "registry.opentofu.org/"];
    let short_location = public_registries.iter().find_map(|host| location.strip_prefix(host));
    let address = format!("{scheme}{}", short_location.filter(|_| scheme.is_empty()).unwrap_or(location));
    if let Some(allowed) = ALLOWED_PREFIX.find(&address) {
        allowed.as_str().trim_end_matches('/').into()
    } else if has_version && PRIVATE_REGISTRY.is_match(&address) {
        address
    } else {
        location.split(['/', ':']).next().filter(|host| is_host(host)).unwrap_or(WITHHELD).into()
    }
}

/// Release 0.1.0 stored the text after the last `@` of a URL, which can be a path segment or a file name.
fn is_host(text: &str) -> bool {
    const FILE_EXTENSIONS: [&str; 9] = ["bz2", "git", "gz", "tar", "tbz2", "tgz", "txz", "xz", "zip"];
    static DOMAIN: LazyLock<Regex> = LazyLock::new(|| compile(r"^(?:[a-z0-9-]{1,63}\.){1,8}([a-z]{2,24})$"));
    text == "localhost"
        || text.parse::<Ipv4Addr>().is_ok()
        || DOMAIN.captures(text).is_some_and(|captures| !FILE_EXTENSIONS.contains(&&captures[1]))
}

/// Redacts the directories of `line` (`DIRECTORY/FILE:NUMBER`) that come from the URL of `module`.
///
/// Terraform installs a package in `.terraform/modules/KEY`, and appends the URL's `//subdirectory`. If `module` is not
/// on the allow-list, each appended directory that is not a short lower-case name becomes `*`.
pub fn redact_source_line(line: &str, module: &str) -> String {
    static PLAIN_NAME: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^(?:[a-z]{1,14}[0-9]{0,2}[a-z]?(?:[-_.]|$)){1,5}$"));
    let Some((directory, file)) = line.rsplit_once('/').filter(|_| !redact_module(module).contains('/')) else {
        return line.into();
    };
    let installed_count = directory.split('/').position(|name| name == "modules").map_or(0, |index| index + 2);
    let names = directory.split('/').enumerate().map(|(index, name)| {
        let is_plain = name.len() <= 32 && PLAIN_NAME.is_match(name);
        if index < installed_count || is_plain { name } else { "*" }
    });
    names.chain([file]).join("/")
}
