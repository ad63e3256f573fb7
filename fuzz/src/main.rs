//! Runs the check that `FUZZ_TARGET` names, and bounds the memory that each input takes.

#![no_main]

use std::sync::LazyLock;

use peak_alloc::PeakAlloc;
use slotkeep_fuzzing::{Check, TARGETS};

/// Room for the largest document, which a small body may decompress to, and the splitter's buffer.
const FIXED_BYTES: usize = 6 << 20;
/// Two bytes of protobuf can make a struct of some 250, in a vector that has just doubled.
const BYTES_PER_INPUT_BYTE: usize = 512;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let before = ALLOCATOR.current_usage();
    ALLOCATOR.reset_peak_usage();
    CHECK(input);
    let taken = ALLOCATOR.peak_usage().saturating_sub(before);
    assert!(taken <= FIXED_BYTES + BYTES_PER_INPUT_BYTE * input.len(), "it took {taken} bytes");
});
