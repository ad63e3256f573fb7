//! Prometheus's text format. Every name starts with `slotkeep_`, and a counter's ends in `_total`.

use std::fmt::{Display, Write};

#[derive(Default)]
pub(super) struct Exposition(String);

/// The samples of one metric.
pub(super) struct Family<'a> {
    text: &'a mut String,
    name: String,
}

impl Exposition {
    pub fn gauge(&mut self, name: &str, help: &str) -> Family<'_> {
        self.family(format!("slotkeep_{name}"), "gauge", help)
    }

    pub fn counter(&mut self, name: impl Display, help: &str) -> Family<'_> {
        self.family(format!("slotkeep_{name}_total"), "counter", help)
    }

    fn family(&mut self, name: String, kind: &str, help: &str) -> Family<'_> {
        let _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Family { text: &mut self.0, name }
    }

    pub fn finish(self) -> String {
        self.0
    }
}

impl Family<'_> {
    /// The one sample of a metric without labels.
    pub fn is(self, value: impl Display) {
        let _ = writeln!(self.text, "{} {value}", self.name);
    }

    /// A sample for each value of one label.
    pub fn by(mut self, label: &str, samples: impl IntoIterator<Item = (impl Display, impl Display)>) {
        for (key, value) in samples {
            self.sample(&[(label, &key)], value);
        }
    }

    /// The labels' values are names and codes of our own, which need no escaping.
    pub fn sample(&mut self, labels: &[(&str, &dyn Display)], value: impl Display) {
        let labels: Vec<_> = labels.iter().map(|(label, key)| format!("{label}=\"{key}\"")).collect();
        let _ = writeln!(self.text, "{}{{{}}} {value}", self.name, labels.join(","));
    }
}
