//! Encodes the series of one scrape without a registry, which would hash, lock and sort each of them.

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

/// Encodes each metric family when the next one starts, so that only one is in memory besides the text.
#[derive(Default)]
pub struct Families {
    text: String,
    current: MetricFamily,
}

pub struct Family<'a>(&'a mut MetricFamily);

impl Families {
    pub fn add_gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.start_family(MetricType::GAUGE, name, help)
    }

    pub fn add_counter(&mut self, name: &str, help: &str) -> Family<'_> {
        self.start_family(MetricType::COUNTER, name, help)
    }

    /// Adds a gauge with the values of the counter `counter_name`. Google's managed Prometheus subtracts a counter's
    /// first sample, which here includes the whole backfill.
    pub fn add_lifetime_gauge(&mut self, name: &str, counter_name: &str) -> Family<'_> {
        self.add_gauge(name, &format!("{counter_name} as a gauge."))
    }

    fn start_family(&mut self, kind: MetricType, name: &str, help: &str) -> Family<'_> {
        self.encode_current();
        self.current.set_name(name.into());
        self.current.set_help(help.into());
        self.current.set_field_type(kind);
        Family(&mut self.current)
    }

    fn encode_current(&mut self) {
        let family = std::mem::take(&mut self.current);
        if !family.get_metric().is_empty() {
            TextEncoder.encode_utf8(&[family], &mut self.text).expect("the family has a name and a series");
        }
    }

    /// Returns the text of the families that have a series.
    pub fn finish(mut self) -> String {
        self.encode_current();
        self.text
    }
}

impl Family<'_> {
    /// Leaves out empty labels, which Prometheus treats as absent.
    pub fn add_series<'t>(&mut self, labels: impl IntoIterator<Item = (&'t str, &'t str)>, value: u64) {
        let pairs = labels.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| {
            let mut pair = LabelPair::default();
            pair.set_name(name.into());
            pair.set_value(text.into());
            pair
        });
        let mut metric = Metric::from_label(pairs.collect());
        if self.0.get_field_type() == MetricType::COUNTER {
            let mut counter = Counter::default();
            counter.set_value(value as f64);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value as f64);
            metric.set_gauge(gauge);
        }
        self.0.mut_metric().push(metric);
    }

    /// Adds a series for each item that has a value.
    pub fn add_each<'t, T, const N: usize>(
        mut self,
        items: &'t [T],
        get_labels: impl Fn(&'t T) -> [(&'t str, &'t str); N],
        get_value: impl Fn(&T) -> Option<u64>,
    ) {
        for item in items {
            if let Some(value) = get_value(item) {
                self.add_series(get_labels(item), value);
            }
        }
    }
}

pub fn to_unix_seconds(time: jiff::Timestamp) -> u64 {
    time.as_second().try_into().unwrap_or(0)
}

pub fn format_bool(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}
