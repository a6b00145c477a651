//! Where a process spent its CPU time, as `capture --profile` sampled it.

use super::{Address, Header};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// CPU time in microseconds. A sample stands for all that its thread used since its last sample.
pub type CpuTime = u64;

/// The samples of one process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CpuProfile {
    /// The number of samples.
    pub sample_count: u64,
    /// The time in each compiled method, by its compile id and the start of its code. The input may
    /// omit some of these methods.
    pub methods: Vec<((u32, Address), MethodSamples)>,
    /// The time elsewhere, by the name of the stub, library or part of the VM.
    pub other_code: BTreeMap<String, CpuTime>,
}

/// The time at each pc of one compiled method, without its callees.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MethodSamples(pub BTreeMap<Address, CpuTime>);

/// Saturates, since a damaged snapshot may have any `times`.
pub fn sum_cpu_times(times: impl IntoIterator<Item = CpuTime>) -> CpuTime {
    times.into_iter().fold(0, CpuTime::saturating_add)
}

impl CpuProfile {
    /// The samples of the method of `header`. `methods` is sorted by its keys.
    pub fn find_samples(&self, header: &Header) -> Option<&MethodSamples> {
        let key = (header.id, header.code.start);
        Some(&self.methods[self.methods.binary_search_by_key(&key, |entry| entry.0).ok()?].1)
    }

    /// The time in the method of `header`.
    pub fn compute_method_time(&self, header: &Header) -> CpuTime {
        self.find_samples(header).map_or(0, MethodSamples::compute_total_time)
    }

    /// The time in all compiled methods.
    pub fn compute_compiled_time(&self) -> CpuTime {
        sum_cpu_times(self.methods.iter().map(|(_, samples)| samples.compute_total_time()))
    }

    /// The time of all samples.
    pub fn compute_total_time(&self) -> CpuTime {
        sum_cpu_times(self.other_code.values().copied().chain([self.compute_compiled_time()]))
    }
}

impl MethodSamples {
    /// The time at all pcs.
    pub fn compute_total_time(&self) -> CpuTime {
        sum_cpu_times(self.0.values().copied())
    }
}
