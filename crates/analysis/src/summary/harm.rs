//! Classifies the impact of replacing a resource by its type.

use std::collections::HashSet;
use std::sync::LazyLock;

/// The impact of a replacement. The least severe variant sorts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Harm {
    /// No cloud object is destroyed, as with `null_resource`.
    Local,
    /// The object is unavailable until it is created again.
    Outage,
    /// The data or keys in the object are lost.
    Data,
}

/// Providers whose resources exist only in the state or on the machine that runs Terraform.
const LOCAL_PROVIDERS: [&str; 10] =
    ["null", "terraform", "random", "time", "local", "tls", "archive", "template", "cloudinit", "external"];

/// The types that hold data. They match exactly, so that a database's grants, users and settings do not.
const DATA_RESOURCE_TYPES: &str = "
    google_alloydb_backup google_alloydb_cluster google_apigee_organization google_artifact_registry_repository
    google_bigquery_dataset google_bigquery_table google_bigtable_instance google_bigtable_table
    google_cloud_tasks_queue google_composer_environment google_compute_disk google_compute_region_disk
    google_compute_snapshot google_container_cluster google_dataproc_metastore_service google_filestore_backup
    google_filestore_instance google_firestore_database google_healthcare_dataset google_healthcare_dicom_store
    google_healthcare_fhir_store google_healthcare_hl7_v2_store google_kms_crypto_key google_kms_crypto_key_version
    google_kms_key_ring google_logging_project_bucket_config google_looker_instance google_memorystore_instance
    google_netapp_volume google_notebooks_instance google_privateca_certificate_authority google_project
    google_pubsub_subscription google_pubsub_topic google_redis_cluster google_redis_instance
    google_secret_manager_regional_secret google_secret_manager_secret google_sourcerepo_repository
    google_spanner_database google_spanner_instance google_sql_database google_sql_database_instance
    google_storage_bucket google_workbench_instance

    aws_backup_vault aws_cloudwatch_log_group aws_codecommit_repository aws_cognito_user_pool aws_db_instance
    aws_db_snapshot aws_docdb_cluster aws_dynamodb_table aws_ebs_snapshot aws_ebs_volume aws_ecr_repository
    aws_efs_file_system aws_eks_cluster aws_elasticache_cluster aws_elasticache_replication_group
    aws_elasticsearch_domain aws_fsx_lustre_file_system aws_fsx_ontap_file_system aws_fsx_openzfs_file_system
    aws_fsx_windows_file_system aws_glacier_vault aws_keyspaces_table aws_kinesis_stream aws_kms_key
    aws_memorydb_cluster aws_mq_broker aws_msk_cluster aws_neptune_cluster aws_opensearch_domain aws_rds_cluster
    aws_redshift_cluster aws_redshiftserverless_namespace aws_s3_bucket aws_secretsmanager_secret aws_sqs_queue
    aws_timestreamwrite_database aws_timestreamwrite_table

    azurerm_container_registry azurerm_cosmosdb_account azurerm_cosmosdb_mongo_collection
    azurerm_cosmosdb_mongo_database azurerm_cosmosdb_sql_container azurerm_cosmosdb_sql_database azurerm_eventhub
    azurerm_eventhub_namespace azurerm_key_vault azurerm_key_vault_key azurerm_kubernetes_cluster
    azurerm_kusto_cluster azurerm_kusto_database azurerm_log_analytics_workspace azurerm_managed_disk
    azurerm_mariadb_server azurerm_mssql_database azurerm_mssql_managed_instance azurerm_mssql_server
    azurerm_mysql_flexible_database azurerm_mysql_flexible_server azurerm_mysql_server azurerm_netapp_volume
    azurerm_postgresql_database azurerm_postgresql_flexible_server azurerm_postgresql_flexible_server_database
    azurerm_postgresql_server azurerm_recovery_services_vault azurerm_redis_cache azurerm_resource_group
    azurerm_search_service azurerm_servicebus_namespace azurerm_servicebus_queue azurerm_storage_account
    azurerm_storage_container azurerm_storage_data_lake_gen2_filesystem azurerm_storage_queue azurerm_storage_share
    azurerm_storage_table azurerm_synapse_sql_pool

    kubernetes_namespace kubernetes_namespace_v1 kubernetes_persistent_volume kubernetes_persistent_volume_v1
    kubernetes_persistent_volume_claim kubernetes_persistent_volume_claim_v1 kubernetes_stateful_set
    kubernetes_stateful_set_v1

    github_repository gitlab_project mongodbatlas_advanced_cluster mongodbatlas_cluster mysql_database
    postgresql_database postgresql_schema snowflake_database snowflake_schema snowflake_table vault_mount
";

impl Harm {
    /// Returns the harm of replacing a resource of `resource_type`.
    pub fn from_resource_type(resource_type: &str) -> Self {
        static DATA_TYPES: LazyLock<HashSet<&str, foldhash::fast::RandomState>> =
            LazyLock::new(|| DATA_RESOURCE_TYPES.split_whitespace().collect());
        if resource_type.split_once('_').is_some_and(|(provider, _)| LOCAL_PROVIDERS.contains(&provider)) {
            Self::Local
        } else if DATA_TYPES.contains(resource_type) {
            Self::Data
        } else {
            Self::Outage
        }
    }
}
