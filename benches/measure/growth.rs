//! The features that need no cluster, at a usual size and at ten times that.

use std::fmt::Write;
use std::path::Path;

use serde_json::json;

use crate::load::{median, times_and_peak};
use crate::support::*;
use crate::workloads::application;

/// Writes an input of this size into the folder, and gives the arguments that work on it.
type Prepare = fn(&Path, usize) -> &'static str;

pub fn measure() {
    let features: [(_, _, Prepare); 7] = [
        ("`check`, by the number of files", 500, files),
        ("`check`, by the number of files, with one patch for each file", 300, patched_files),
        ("`check --fix`, by the number of fixes in one object", 100, fixes_in_one_object),
        ("`check --fix`, by the number of files with a mistake", 100, |folder, count| {
            mistakes(folder, count, "check --fix")
        }),
        ("`check --output sarif`, by the number of findings", 500, |folder, count| {
            mistakes(folder, count, "check -o sarif")
        }),
        ("`check --baseline`, by the number of findings", 500, baseline),
        ("`audit`, by the number of records", 20_000, audit_log),
    ];
    println!(
        "| feature | usual size | time at the usual size | time at ten times the size | growth | peak memory |\n{}|",
        "| --- ".repeat(6)
    );
    for (name, size, prepare) in features {
        let [[small, _], [large, peak]] = [size, size * 10].map(|size| {
            let runs = [(); 3].map(|()| {
                let folder = tempfile::tempdir().unwrap();
                let arguments = prepare(folder.path(), size);
                times_and_peak(prunesafe().current_dir(&folder).args(arguments.split(' ')))
            });
            [0, 2].map(|figure| median(runs.iter().map(|run| run[figure])))
        });
        println!("| {name} | {size} | {small:.3} s | {large:.3} s | {:.1} | {peak:.0} MiB |", large / small);
    }
}

fn files(folder: &Path, count: usize) -> &'static str {
    for number in 0..count {
        write(folder, &format!("team{}/app{number}.yaml", number / 50), application(number));
    }
    "check"
}

fn patched_files(folder: &Path, count: usize) -> &'static str {
    let names: Vec<_> = (0..count).map(|number| format!("app{number}.yaml")).collect();
    for (number, name) in names.iter().enumerate() {
        write(folder, name, application(number));
    }
    let patch = |number| {
        json!({"target": {"kind": "Deployment", "name": format!("shop-{number}")},
               "patch": "[{op: replace, path: /spec/replicas, value: 3}]"})
    };
    let patches: Vec<_> = (0..count).map(patch).collect();
    write(folder, "kustomization.yaml", json!({"resources": names, "patches": patches}).to_string());
    "check"
}

fn fixes_in_one_object(folder: &Path, count: usize) -> &'static str {
    let mut pod = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  containers:\n".to_owned();
    for number in 0..count {
        writeln!(pod, "    - name: c{number}\n      image: a\n      imagePullPolcy: Always").unwrap();
    }
    write(folder, "pod.yaml", pod);
    "check --fix"
}

fn mistakes(folder: &Path, count: usize, arguments: &'static str) -> &'static str {
    for number in 0..count {
        write(folder, &format!("app{number}.yaml"), application(number).replace("replicas:", "replicsa:"));
    }
    arguments
}

fn baseline(folder: &Path, count: usize) -> &'static str {
    let report = run(prunesafe().current_dir(folder).args(mistakes(folder, count, "check -o json").split(' ')));
    write(folder, ".baseline.json", report.stdout);
    "check --baseline .baseline.json"
}

fn audit_log(folder: &Path, count: usize) -> &'static str {
    let records = read("tests/fixtures/audit-v1.log");
    let records = records.lines().filter(|line| line.contains("formatVersion")).cycle().take(count).enumerate();
    let renamed = records.map(|(number, line)| line.replace("\"name\":\"", &format!("\"name\":\"{number}-")) + "\n");
    write(folder, "audit.log", renamed.collect::<String>());
    "audit audit.log"
}
