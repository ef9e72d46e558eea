#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| assert!(prunesafe::harness::fix(text)));
