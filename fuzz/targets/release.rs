#![no_main]

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

// The input is what stands inside the two layers of base64: JSON, gzipped or not.
libfuzzer_sys::fuzz_target!(|release: &[u8]| {
    prunesafe::harness::release(&STANDARD.encode(STANDARD.encode(release))).expect("every release gets a verdict");
});
