//! Takes a line, and returns the [`Command`] that it announces: a shell's trace of the command line, or a banner.

use crate::plan::Scope;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Subcommand {
    /// A command has started or ended, but the log does not name the next one.
    #[default]
    Unknown,
    Plan,
    /// `apply` or `destroy`.
    Apply,
    /// Any other, such as `init` or `validate`. Its errors are not those of a plan.
    Other,
}

#[derive(Clone, Copy, Default)]
pub struct Command {
    pub subcommand: Subcommand,
    pub scope: Scope,
    pub has_json_output: bool,
}

impl Command {
    pub const OTHER: Self = Self { subcommand: Subcommand::Other, scope: Scope::Full, has_json_output: false };

    /// Parses the trimmed `line`.
    pub fn parse(line: &str) -> Option<Self> {
        parse_banner(line).or_else(|| parse_trace(line))
    }
}

fn parse_banner(line: &str) -> Option<Command> {
    if let Some(subject) = line.strip_prefix("Initializing ") {
        let subjects = ["the backend...", "modules...", "provider plugins", "HCP Terraform", "Terraform Cloud"];
        return subjects.iter().any(|known| subject.starts_with(known)).then_some(Command::OTHER);
    }
    // `test -verbose` prints this before each plan, which uses a temporary state.
    if line.starts_with("run \"") && (line.ends_with("\"... pass") || line.ends_with("\"... fail")) {
        return Some(Command { scope: Scope::Targeted, ..Command::OTHER });
    }
    line.ends_with(" has been successfully initialized!").then(Command::default)
}

/// Accepts only a line that a shell prints as it runs one command. CI systems also list whole scripts in advance.
fn parse_trace(line: &str) -> Option<Command> {
    let after_prompt = || {
        let (prompt, rest) = line.split_once(' ')?;
        (prompt.ends_with('$') || prompt.bytes().all(|byte| byte == b'+')).then_some(rest)
    };
    let mut words = line.strip_prefix("[command]").or_else(after_prompt)?.split_ascii_whitespace();
    let program = words.next()?.rsplit(['/', '\\']).next()?.trim_end_matches(".exe").trim_end_matches("-bin");
    if !matches!(program, "terraform" | "tofu") {
        return None;
    }
    let name = words.find(|word| !word.starts_with('-')).filter(|name| name.starts_with(char::is_alphabetic))?;
    if line.contains("&&") || line.contains("||") || line.contains(';') {
        return Some(Command::default());
    }
    let flags = words.filter_map(|word| word.trim_matches(['\'', '"']).strip_prefix('-'));
    let flags = flags.filter(|flag| !flag.ends_with("=false"));
    let flags: Vec<_> = flags.filter_map(|flag| flag.trim_start_matches('-').split('=').next()).collect();
    let has_flag = |names: &[&str]| flags.iter().any(|flag| names.contains(flag));
    let scope = if has_flag(&["refresh-only"]) {
        Scope::RefreshOnly
    } else if name == "test" || has_flag(&["target", "target-file", "exclude", "exclude-file", "invoke"]) {
        Scope::Targeted
    } else {
        Scope::Full
    };
    let subcommand = match name {
        "plan" => Subcommand::Plan,
        "apply" | "destroy" => Subcommand::Apply,
        _ => Subcommand::Other,
    };
    Some(Command { subcommand, scope, has_json_output: has_flag(&["json"]) })
}
