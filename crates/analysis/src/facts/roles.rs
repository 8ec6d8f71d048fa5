//! Infers the role of an attribute from its path, and of a resource from its type, since plans and states have no
//! schema.

use tfchurn_formats::Path;

/// Whether `name` is one of the space-separated `names`.
fn is_in_list(names: &str, name: &str) -> bool {
    names.split_ascii_whitespace().any(|candidate| candidate == name)
}

/// Splits a path or a name into words: `triggers`, `build` and `id` for `triggers.build_id`.
pub fn split_words(path: &str) -> impl Iterator<Item = &str> {
    path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether `path` contains one of the space-separated `search_words`, in any letter case.
pub fn path_contains_word(path: &str, search_words: &str) -> bool {
    split_words(path)
        .any(|word| search_words.split_ascii_whitespace().any(|candidate| word.eq_ignore_ascii_case(candidate)))
}

/// Whether the attribute exists only to replace its resource when it changes.
pub fn is_trigger(path: &str) -> bool {
    is_in_list("triggers triggers_replace keepers replace_triggers force_update_tag", Path::get_top_level(path))
}

/// Whether the attribute is a label, tag, annotation or description, which has no effect at run time.
pub fn is_label_or_description(path: &str) -> bool {
    path.split(['.', '['])
        .any(|step| is_in_list("labels tags user_labels resource_labels annotations description", step))
}

/// Whether the attribute is the provider's copy of the labels or tags, with the defaults merged in.
pub fn is_label_copy(path: &str) -> bool {
    path.split(['.', '['])
        .any(|step| is_in_list("tags_all effective_labels terraform_labels effective_annotations", step))
}

/// Whether the provider or the API computes the attribute. Its change is then a result and never a cause.
pub fn is_output(path: &str) -> bool {
    const NAMES: &str = "id uid uuid arn etag self_link unique_id generation observed_generation resource_version \
                         status state conditions terminal_condition output revision fingerprint updated created \
                         last_modified last_updated last_modifier latest_version version_id qualified_arn \
                         qualified_invoke_arn latest_ready_revision latest_created_revision source_code_size \
                         create_time creation_time creation_timestamp creation_date created_at created_date \
                         created_time time_created update_time updated_at last_modified_time last_modified_date \
                         last_updated_date modified_at";
    let name = Path::get_top_level(path.strip_prefix("metadata[0].").unwrap_or(path));
    is_in_list(NAMES, name) || name.ends_with("_fingerprint")
}

/// Whether the attribute is known to be set by configuration. A state does not distinguish arguments from computed
/// attributes, so without a plan only these count as causes.
pub fn is_known_argument(path: &str) -> bool {
    const NAMES: &str = "input display_name metadata_startup_script user_data content filename source command \
                         machine_type instance_type ami image zone region location role member members ip_cidr_range \
                         cidr_block byte_length length prefix source_code_hash";
    let is_setting = |step| is_in_list("env environment environment_variables metadata set values image", step);
    !is_output(path)
        && !is_label_copy(path)
        && (is_trigger(path)
            || is_label_or_description(path)
            || is_in_list(NAMES, Path::get_top_level(path))
            || path.split(['.', '[']).any(is_setting))
}

/// Whether the attribute is an access list, to which people and other tools add entries.
pub fn is_access_list(path: &str) -> bool {
    is_in_list("members ingress egress source_ranges cidr_blocks security_rule", Path::get_top_level(path))
}

/// Whether `path` suggests the id of a CI build.
pub fn is_build_attribute(path: &str) -> bool {
    path_contains_word(path, "build pipeline run job buildnumber buildid")
        && !path_contains_word(path, "count max min timeout size")
}

/// Whether `path` suggests a release, which people change to deploy and change back to roll back.
pub fn is_release_attribute(path: &str) -> bool {
    path_contains_word(path, "version release commit git revision image ami tag ref")
}

/// Whether `path` suggests the user or machine that runs Terraform.
pub fn is_caller_attribute(path: &str) -> bool {
    path_contains_word(path, "user username by caller principal object creator deployer member email hostname")
}

pub fn is_credential_attribute(path: &str) -> bool {
    path_contains_word(path, "token password passwd secret credential credentials sas jwt bearer apikey")
}

/// Whether the type manages no infrastructure, and only generates a value or triggers other resources.
pub fn is_generator_type(resource_type: &str) -> bool {
    is_in_list("null_resource terraform_data", resource_type) || is_value_generator_type(resource_type)
}

/// Whether the type generates a random value, a time or a key.
pub fn is_value_generator_type(resource_type: &str) -> bool {
    ["random_", "time_", "tls_"].iter().any(|prefix| resource_type.starts_with(prefix))
}

/// Whether `path` is one of the formats in which a `time_` resource exports its time.
pub fn is_time_component(path: &str) -> bool {
    is_in_list("year month day hour minute second unix rfc3339 rotation_rfc3339", path)
}

/// Whether the type removes itself from the state when its period ends, so that creating it again is intended.
pub fn is_rotating_type(resource_type: &str) -> bool {
    resource_type == "time_rotating"
}

/// Removes the list indexes from a formatted path. They differ between runs, and between the forms of a plan.
pub fn strip_indexes(path: &str) -> String {
    let mut segments = path.split('[');
    let mut stripped = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        match segment.split_once(']') {
            Some((index, rest)) if index.bytes().all(|byte| byte.is_ascii_digit()) => stripped.push_str(rest),
            _ => stripped.extend(["[", segment]),
        }
    }
    stripped
}
