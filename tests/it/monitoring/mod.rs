//! The files of alerts/ and dashboards/, on real Prometheus and Alertmanager.

mod alerts;
mod dashboards;
mod stack;

/// Recordings have their original timestamps, so `dormant` is raised to keep their alerts active.
const SETTINGS: &str = "public_url: https://tfchurn.example.com\n\
                        labels: ['/state/(?<team>[^/]+)/']\n\
                        thresholds: {dormant: 36500d}\n";
