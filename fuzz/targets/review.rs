#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| drop(prunesafe::harness::review(body)));
