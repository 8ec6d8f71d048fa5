//! For each resource type, how to detect from states alone that an object was replaced.
//!
//! An *identity attribute* is assigned at creation and never updated, such as a creation time or a UUID.

use jiff::Timestamp;

/// What a change of a type's `id` implies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IdMeaning {
    /// The id is built from arguments that force replacement, so another id means another object.
    Name,
    /// The id can change in an update, or its meaning is not known.
    Unspecified,
}

pub struct IdentityRule {
    /// The paths of the identity attributes.
    pub attributes: &'static [&'static str],
    /// Two objects can have equal identity attributes by chance, so equality does not prove that they are the same.
    pub may_repeat: bool,
    pub id: IdMeaning,
}

const fn with_unique(attributes: &'static [&'static str]) -> IdentityRule {
    IdentityRule { attributes, may_repeat: false, id: IdMeaning::Name }
}

const fn with_repeatable(attributes: &'static [&'static str]) -> IdentityRule {
    IdentityRule { attributes, may_repeat: true, id: IdMeaning::Name }
}

/// States cannot show a replacement of this type.
const UNDETECTABLE: IdentityRule = IdentityRule { attributes: &[], may_repeat: false, id: IdMeaning::Unspecified };

const GOOGLE_ATTRIBUTES: &[&str] = &[
    "create_time",
    "uid",
    "creation_timestamp",
    "generated_id",
    "unique_id",
    "creation_time",
    "created_at",
    "time_created",
    "uuid",
];
const AWS_ATTRIBUTES: &[&str] = &[
    "unique_id",
    "create_date",
    "creation_date",
    "created_date",
    "creation_time",
    "created_time",
    "create_time",
    "created_at",
];
const AZURE_ATTRIBUTES: &[&str] = &["guid", "resource_guid", "unique_id"];

pub fn get_identity_rule(resource_type: &str) -> IdentityRule {
    match resource_type {
        "null_resource"
        | "terraform_data"
        | "random_uuid"
        | "random_uuid4"
        | "random_uuid7"
        | "tls_private_key"
        | "tls_self_signed_cert"
        | "tls_locally_signed_cert" => with_unique(&["id"]),
        "random_password" => with_unique(&["result"]),
        "random_bytes" => with_unique(&["hex"]),
        "random_id" | "random_pet" | "random_string" | "random_integer" | "time_static" | "time_sleep"
        | "time_offset" | "time_rotating" => with_repeatable(&["id"]),
        "random_shuffle" => with_repeatable(&["result"]),
        // The id is a hash of the content, and every argument forces replacement.
        "local_file" | "local_sensitive_file" => with_repeatable(&["id", "filename"]),

        "google_compute_instance"
        | "google_compute_instance_from_template"
        | "google_compute_instance_from_machine_image" => with_unique(&["instance_id", "creation_timestamp"]),
        "google_compute_network" => with_unique(&["network_id", "numeric_id"]),
        "google_compute_address" => with_unique(&["creation_timestamp", "address_id"]),
        "google_compute_disk" | "google_compute_region_disk" => with_unique(&["creation_timestamp", "disk_id"]),
        "google_compute_subnetwork" => with_unique(&["creation_timestamp", "subnetwork_id"]),
        "google_service_account_key" | "google_secret_manager_secret_version" => with_unique(&["id"]),
        // An update gives these a new id or a new creation time.
        "google_dataflow_job"
        | "google_dataflow_flex_template_job"
        | "google_dns_record_set"
        | "google_storage_bucket_object"
        | "google_endpoints_service" => UNDETECTABLE,

        "aws_ecs_task_definition" | "aws_lambda_layer_version" => {
            IdentityRule { id: IdMeaning::Unspecified, ..with_unique(&["arn"]) }
        }
        "aws_db_instance" => IdentityRule { id: IdMeaning::Unspecified, ..with_unique(&["resource_id"]) },
        "aws_rds_cluster" => IdentityRule { id: IdMeaning::Unspecified, ..with_unique(&["cluster_resource_id"]) },
        "aws_instance"
        | "aws_vpc"
        | "aws_subnet"
        | "aws_security_group"
        | "aws_ebs_volume"
        | "aws_eip"
        | "aws_nat_gateway"
        | "aws_internet_gateway"
        | "aws_route_table"
        | "aws_network_interface"
        | "aws_launch_template"
        | "aws_vpc_endpoint"
        | "aws_efs_file_system"
        | "aws_kms_key"
        | "aws_lb"
        | "aws_alb"
        | "aws_lb_target_group"
        | "aws_alb_target_group"
        | "aws_lb_listener"
        | "aws_lb_listener_rule"
        | "aws_acm_certificate"
        | "aws_route53_zone"
        | "aws_cloudfront_distribution"
        | "aws_api_gateway_deployment"
        | "aws_iam_access_key"
        | "aws_secretsmanager_secret"
        | "aws_cognito_user_pool"
        | "aws_vpc_security_group_ingress_rule"
        | "aws_vpc_security_group_egress_rule" => with_unique(&["id"]),
        "aws_route53_record"
        | "aws_route_table_association"
        | "aws_main_route_table_association"
        | "aws_network_acl_association"
        | "aws_route"
        | "aws_s3_object"
        | "aws_s3_bucket_object"
        | "aws_s3_bucket_acl"
        | "aws_iam_user"
        | "aws_iam_group"
        | "aws_iam_server_certificate"
        | "aws_secretsmanager_secret_version"
        | "aws_ssm_document"
        | "aws_appautoscaling_policy"
        | "aws_redshift_cluster" => UNDETECTABLE,

        "azurerm_linux_virtual_machine" | "azurerm_windows_virtual_machine" => with_unique(&["virtual_machine_id"]),
        "azurerm_user_assigned_identity" => with_unique(&["principal_id"]),
        "azurerm_log_analytics_workspace" => with_unique(&["workspace_id"]),
        "azurerm_role_assignment" => with_repeatable(&["name"]),
        // The id ends in a version, and an update makes a new one.
        "azurerm_key_vault_secret" | "azurerm_key_vault_key" | "azurerm_key_vault_certificate" => UNDETECTABLE,

        "helm_release" => with_unique(&["metadata.first_deployed"]),
        "kubectl_manifest" => with_unique(&["uid"]),
        _ => match resource_type.split('_').next() {
            Some("google") => with_unique(GOOGLE_ATTRIBUTES),
            Some("aws") => with_unique(AWS_ATTRIBUTES),
            Some("azurerm") => with_unique(AZURE_ATTRIBUTES),
            Some("azuread") => IdentityRule { id: IdMeaning::Unspecified, ..with_unique(&["object_id"]) },
            Some("kubernetes") => with_unique(&["metadata.uid"]),
            _ => UNDETECTABLE,
        },
    }
}

/// Converts a timestamp to Unix milliseconds, so that its time zone and precision do not matter. Other values are
/// unchanged.
pub fn normalize_identity_value(value: &str) -> std::borrow::Cow<'_, str> {
    value.parse::<Timestamp>().map_or(value.into(), |time| time.as_millisecond().to_string().into())
}
