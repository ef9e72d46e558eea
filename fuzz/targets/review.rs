#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| _ = prunesafe::harness::review(body));
