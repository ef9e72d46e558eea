#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| assert!(prunesafe::harness::compare(file)));
