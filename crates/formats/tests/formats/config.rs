//! Tracing arguments through the configuration.

use tfchurn_formats::config::{Config, ModuleFiles, Trace};
use tfchurn_formats::{Address, Path, Step};

fn parse_address(text: &str) -> Address {
    Address::parse(text).unwrap()
}

fn parse_path(dotted: &str) -> Path {
    let steps = dotted.split('.').filter(|step| !step.is_empty());
    Path(steps.map(|step| step.parse().map_or_else(|_| Step::Key(step.into()), Step::Index)).collect())
}

/// Traces the argument at the path `dotted`, and formats the result.
fn trace_argument(modules: &[ModuleFiles], resource: &str, dotted: &str) -> String {
    format_trace(&Config::new(modules).trace(&parse_address(resource), &parse_path(dotted)))
}

/// Returns the argument's line, and then each origin with its line.
fn format_trace(trace: &Trace) -> String {
    let argument = trace.argument.as_ref().map_or("unset", |argument| &argument.line).to_owned();
    let origins =
        trace.origins.iter().map(|(origin, location)| format!(" {origin:?}@{}", location.line).replace('"', ""));
    origins.fold(argument, |all, origin| all + &origin).replace("main.tf:", "")
}

/// Whether the path `dotted` in `x = <expression>` has a volatile origin.
fn is_volatile(expression: &str, dotted: &str) -> bool {
    let modules = [ModuleFiles::from_text("", &format!("resource \"a\" \"b\" {{\n x = {expression}\n}}"))];
    let trace = trace_argument(&modules, "a.b", &format!("x.{dotted}"));
    assert!(trace.starts_with('2'), "{expression}: {trace}");
    trace.contains("Volatile")
}

#[test]
fn follows_locals_inputs_and_outputs() {
    let modules = [
        ModuleFiles::from_text(
            "",
            r#"module "clock" { source = "./clock" }
            module "app" {
              settings = { stamp = module.clock.now, token = var.token, id = random_id.x.hex }
            }"#,
        ),
        ModuleFiles::from_text(
            "clock",
            "locals {\n now = timestamp()\n}\noutput \"now\" { value = local.now }\noutput \"id\" { value = uuid() }",
        ),
        ModuleFiles::from_text(
            "app",
            r#"resource "null_resource" "run" {
              triggers = {
                stamp = "at ${var.settings.stamp}"
                token = md5(var.settings["token"])
                zone  = data.zones.all.names[count.index]
                dir   = "${path.cwd}/${path.module}"
              }
            }"#,
        ),
    ];
    let run = |dotted| trace_argument(&modules, "module.app[0].null_resource.run[3]", dotted);
    assert_eq!(run("triggers.stamp"), "app/3 Volatile(timestamp)@clock/2");
    assert_eq!(run("triggers.token"), "app/4 Variable(token)@3");
    assert_eq!(run("triggers.zone"), "app/5 Data(module.app.data.zones.all)@app/5 CountIndex@app/5");
    assert_eq!(run("triggers.dir"), "app/6 Machine(path.cwd)@app/6");
    assert_eq!(run("triggers.other"), "unset");
    assert!(!run("").contains("Resource") && run("").contains("Volatile"));
}

#[test]
fn traces_each_part_of_a_value_separately() {
    for (expression, volatile, stable) in [
        ("[1, uuid()]", "1", "0"),
        ("merge({ a = uuid(), b = uuid() }, { b = 1 })", "a", "b"),
        ("merge([{ a = uuid() }, { b = 1 }]...)", "a", "b"),
        ("true ? { a = uuid() } : { b = 1 }", "a", "b"),
        ("lookup({ k = { a = uuid() }, l = { b = uuid() } }, \"k\", {})", "a", "b"),
        ("[for v in [{ a = uuid(), b = 1 }] : { c = v.a, d = v.b }]", "0.c", "0.d"),
        ("{ for k, v in { a = uuid() } : k => { key = k, value = v } }", "a.value", "a.key"),
        ("flatten([[{ a = uuid(), b = 1 }], [[{ b = 2 }]]])", "5.a", "5.b"),
        ("[{ o = { a = uuid(), b = 1 } }][*].o", "0.a", "0.b"),
        ("\"${{ a = uuid(), b = 1 }}\"", "a", "b"),
        ("{ a = core::uuid(), b = provider::x::uuid() }", "a", "b"),
        ("{ a = \"%{ for v in [uuid()] }${v}%{ endfor }\", b = \"$${uuid()}\" }", "a", "b"),
        ("{ a = jsonencode({ at = uuid() }), b = [for uuid in [1] : uuid] }", "a", "b"),
    ] {
        assert!(is_volatile(expression, volatile), "{expression}");
        assert!(!is_volatile(expression, stable), "{expression}");
    }
}

#[test]
fn follows_nested_and_dynamic_blocks_and_heredocs() {
    let modules = [ModuleFiles::from_text(
        "",
        r#"resource "a" "b" {
          template {
            dynamic "env" {
              for_each = { at = timestamp() }
              iterator = entry
              content {
                name  = entry.key
                value = entry.value
              }
            }
            script = <<-END
              one
              two ${uuid()}
            END
          }
        }"#,
    )];
    assert_eq!(trace_argument(&modules, "a.b", "template.0.env.2.value"), "8 Volatile(timestamp)@4");
    assert_eq!(trace_argument(&modules, "a.b", "template.0.env.2.name"), "7");
    assert_eq!(trace_argument(&modules, "a.b", "template.0.env.2.secret"), "unset");
    assert_eq!(trace_argument(&modules, "a.b", "template.0.script"), "11 Volatile(uuid)@13");
}

#[test]
fn an_instance_gets_the_origins_of_its_own_entry() {
    let text = "resource \"a\" \"b\" {\n for_each = { new = { v = uuid() }, old = { v = 1 } }\n x = each.value.v\n}";
    let modules = [ModuleFiles::from_text("", text)];
    assert_eq!(trace_argument(&modules, "a.b[\"new\"]", "x"), "3 Volatile(uuid)@2");
    assert_eq!(trace_argument(&modules, "a.b[\"old\"]", "x"), "3");
}

#[test]
fn finds_replace_triggers_and_depends_on() {
    let modules = [
        ModuleFiles::from_text("", "module \"m\" {\n depends_on = [a.b]\n}"),
        ModuleFiles::from_text(
            "m",
            "data \"d\" \"e\" { depends_on = [] }\nresource \"a\" \"b\" {\n lifecycle {\n replace_triggered_by = \
             [c.d[count.index].id]\n }\n}",
        ),
    ];
    let config = Config::new(&modules);
    assert_eq!(
        format_trace(&config.trace_replace_triggers(&parse_address("module.m.a.b[0]"))),
        "m/4 Resource(module.m.c.d)@m/4"
    );
    assert_eq!(config.locate_depends_on(&parse_address("module.m.data.d.e")).unwrap().line, "main.tf:2");
    assert_eq!(config.locate_block(&parse_address("module.m.a.b")).unwrap().line, "m/main.tf:2");
    assert_eq!(config.locate_block(&parse_address("module.m.a.gone")), None);
}

#[test]
fn reads_override_tofu_and_json_files() {
    let json = r#"{"resource": {"j": {"k": {
        "node": {"at": "x-${local.at}"},
        "dynamic": {"env": {"for_each": ["${uuid()}"], "content": {"value": "${env.value}"}}},
        "lifecycle": {"replace_triggered_by": ["a.b"]}}}}}"#;
    let files = [
        ("a_override.tf", "resource \"a\" \"b\" {\n x = 1\n lifecycle { prevent_destroy = true }\n}"),
        (
            "main.tf",
            "resource \"a\" \"b\" {\r\n x = uuid()\r\n y = local.at\r\n lifecycle { replace_triggered_by = [j.k] \
             }\r\n}\r\n",
        ),
        ("at.tofu", "\u{feff}locals { at = timestamp() }"),
        ("at.tf", "locals { at = 1 }"),
        ("broken.tf", "resource {{{"),
        ("j.tf.json", json),
    ];
    let modules = [ModuleFiles {
        files: files.map(|(name, text)| (name.into(), text.into())).into(),
        ..ModuleFiles::from_text("", "")
    }];
    assert_eq!(trace_argument(&modules, "a.b", "x"), "a_override.tf:2");
    assert_eq!(trace_argument(&modules, "a.b", "y"), "3 Volatile(timestamp)@at.tofu:1");
    assert_eq!(trace_argument(&modules, "j.k", "node.0.at"), "j.tf.json:2 Volatile(timestamp)@at.tofu:1");
    assert_eq!(trace_argument(&modules, "j.k", "env.0.value"), "j.tf.json:3 Volatile(uuid)@j.tf.json:3");
    let config = Config::new(&modules);
    assert_eq!(format_trace(&config.trace_replace_triggers(&parse_address("a.b"))), "4 Resource(j.k)@4");
    assert_eq!(
        format_trace(&config.trace_replace_triggers(&parse_address("j.k"))),
        "j.tf.json:4 Resource(a.b)@j.tf.json:4"
    );
}

#[test]
fn a_parse_error_loses_only_its_own_block() {
    let text = "locals {\n twice = { a = 1, a = 2 }\n}\n\nresource \"a\" \"b\" {\n x = uuid()\n}\n";
    assert_eq!(trace_argument(&[ModuleFiles::from_text("", text)], "a.b", "x"), "6 Volatile(uuid)@6");
}

#[test]
fn names_a_remote_module_without_its_credentials() {
    for (source, version, expected) in [
        ("registry.terraform.io/acme/gke/google", Some("3.1.0"), "acme/gke/google 3.1.0"),
        ("git::https://me:CANARY@example.com/m.git//x?ref=v1.2.0&k=CANARY", None, "example.com v1.2.0"),
        ("git::ssh://git@example.com/m.git?sshkey=CANARY&ref=CANARY", None, "example.com"),
        ("git@github.com:acme/m.git", None, "github.com:acme/m.git"),
        ("https://example.com/m.zip?who=a@b&signature=CANARY", None, "example.com"),
    ] {
        let remote = ModuleFiles {
            source: source.into(),
            version: version.map(Into::into),
            ..ModuleFiles::from_text("far", "")
        };
        let modules = [
            ModuleFiles::from_text("", "resource \"a\" \"b\" {}"),
            remote,
            ModuleFiles::from_text("far.near", "resource \"a\" \"b\" {}"),
        ];
        let config = Config::new(&modules);
        assert_eq!(
            config.locate_block(&parse_address("module.far.module.near.a.b")).unwrap().module.as_deref(),
            Some(expected)
        );
        assert_eq!(config.locate_block(&parse_address("a.b")).unwrap().module, None);
    }
}

#[test]
fn cycles_and_long_chains_terminate() {
    let resource = "resource \"a\" \"b\" { x = local.l0 }\n";
    let cycle = format!("{resource}locals {{\n l0 = true ? local.l0.a : try(local.l0.b, local.l0.c, var.v)\n}}");
    assert_eq!(trace_argument(&[ModuleFiles::from_text("", &cycle)], "a.b", "x"), "1 Variable(v)@3");

    let links: String = (0..3000)
        .map(|location| format!("locals {{ l{location} = [local.l{0}, local.l{0}] }}\n", location + 1))
        .collect();
    let chain = format!("{resource}{links}locals {{ l3000 = uuid() }}");
    assert_eq!(trace_argument(&[ModuleFiles::from_text("", &chain)], "a.b", "x"), "1 Volatile(uuid)@3002");
}

#[test]
fn excessive_nesting_and_width_are_rejected() {
    let pairs = [
        ("[", "]"),
        ("(", ")"),
        ("f(", ")"),
        ("{a=", "}"),
        ("\"${", "}\""),
        ("!", ""),
        ("1+", ""),
        ("a?b:", ""),
        ("a[", "]"),
        ("[for a in [", "]:a]"),
    ];
    for (open, close) in pairs {
        let nested = |depth: usize| {
            let text = format!("resource \"a\" \"b\" {{\n x = {}uuid(){}\n}}", open.repeat(depth), close.repeat(depth));
            trace_argument(&[ModuleFiles::from_text("", &text)], "a.b", "x")
        };
        assert_eq!(nested(20), "2 Volatile(uuid)@2", "{open}");
        // Around the parser's limit, the stack is at its deepest.
        assert!((60..66).map(nested).all(|trace| trace == "unset" || trace.contains("Volatile")), "{open}");
        assert_eq!(nested(50_000), "unset", "{open}");
    }
    let keys: String = (0..50_000).map(|key| format!("k{key}=1,")).collect();
    assert_eq!(
        trace_argument(
            &[ModuleFiles::from_text("", &format!("resource \"a\" \"b\" {{ x = {{{keys}}} }}"))],
            "a.b",
            "x"
        ),
        "unset"
    );

    let json = format!(r#"{{"resource":{{"a":{{"b":{{"x":{}{}}}}}}}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    assert_eq!(
        trace_argument(
            &[ModuleFiles { files: vec![("a.tf.json".into(), json)], ..ModuleFiles::from_text("", "") }],
            "a.b",
            "x"
        ),
        "a.tf.json:1"
    );
}
