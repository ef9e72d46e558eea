#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| prunesafe::harness::manifests(file));
