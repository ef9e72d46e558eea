//! The command line, one file to a subcommand.

mod audit;
mod check;
mod explain;
mod restore_crds;
mod scan;
mod serve;
mod why;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::cluster::{Api, Connection};
use crate::engine::Action;
use crate::report::{Format, Report, Reported, write_summary};
use crate::text::{printable, without_credentials};

const FOUND_SOMETHING: u8 = 1;
const COULD_NOT_DO_THE_JOB: u8 = 2;
const EXIT_CODES: &str = "Exit codes: 0 passed, 1 findings at or above --fail-on, 2 could not do the job.";

/// Stops Kubernetes from silently dropping fields, and Argo CD from silently deleting Secrets.
#[derive(Parser)]
#[command(name = "prunesafe", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(Box<serve::Serve>),
    /// Check manifests before they are applied
    #[command(after_help = EXIT_CODES)]
    Check(check::Check),
    /// Check the objects that a cluster already holds
    #[command(after_help = EXIT_CODES)]
    Scan(scan::Scan),
    /// Say why an Argo CD or Flux sync fails or never ends
    #[command(after_help = EXIT_CODES)]
    Why(why::Why),
    /// Show what was lost or refused, and who must act
    Audit(audit::Audit),
    /// Print the manual's entry for a rule or a cause
    Explain(explain::Explain),
    /// Restore the original schemas of intercepted CRDs
    RestoreCrds(restore_crds::RestoreCrds),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Does the work on threads that have room for the CEL parser, which recurses deeply on long rules.
fn with_large_stacks<T: Send>(work: impl FnOnce() -> anyhow::Result<T> + Send) -> anyhow::Result<T> {
    const STACK_BYTES: usize = 32 << 20;
    rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build()?.install(work)
}

/// Does a command's work in the cluster.
fn connected<T>(connection: &Connection, work: impl AsyncFnOnce(&Api) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { work(&Api::new(connection).await?).await })
}

#[derive(Args)]
#[command(next_help_heading = "Report")]
struct Reporting {
    /// The webhook's configuration, for the same modes and exemptions
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The format of the report
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// The lowest severity that fails the run [default: deny]
    #[arg(long, value_name = "ACTION", value_parser = threshold())]
    fail_on: Option<Action>,
}

impl Reporting {
    fn fail_on(&self) -> Action {
        self.fail_on.unwrap_or(Action::Deny)
    }

    /// Prints the report.
    fn conclude(&self, report: &Report<impl Reported>) -> anyhow::Result<ExitCode> {
        print(|out| report.write(self.output, self.fail_on(), out))?;
        // Report objects have no field for what was not checked, so the summary goes to standard error.
        if matches!(self.output, Format::Openreports) {
            write_summary(&report.summary, &mut anstream::stderr())?;
        }
        Ok(self.exit_code(report))
    }

    fn exit_code(&self, report: &Report<impl Reported>) -> ExitCode {
        if !report.summary.errors.is_empty() {
            COULD_NOT_DO_THE_JOB.into()
        } else if report.fails(self.fail_on()) {
            FOUND_SOMETHING.into()
        } else {
            ExitCode::SUCCESS
        }
    }
}

fn threshold() -> impl TypedValueParser<Value = Action> {
    PossibleValuesParser::new(["deny", "warn"]).map(|name| if name == "deny" { Action::Deny } else { Action::Warn })
}

/// Writes to standard output. It is not an error if the reader closes the pipe early, as `head` does.
fn print(write: impl FnOnce(&mut BufWriter<anstream::Stdout>) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Runs the command that the process was started with.
#[must_use]
pub fn main() -> ExitCode {
    run(Cli::parse().command).unwrap_or_else(|error| {
        _ = writeln!(io::stderr(), "error: {}", printable(&without_credentials(&format!("{error:#}"))));
        COULD_NOT_DO_THE_JOB.into()
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check(check) => return check.run(),
        Command::Scan(scan) => return with_large_stacks(|| scan.run()),
        Command::Why(why) => return why.run(),
        Command::Serve(serve) => serve.run()?,
        Command::Audit(audit) => audit.run()?,
        Command::Explain(explain) => explain.run()?,
        Command::RestoreCrds(restore) => restore.run()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "prunesafe", &mut script);
            print(|out| out.write_all(&script))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    #[test]
    fn the_page_of_commands_is_the_help() {
        let mut page = "# Commands\n\nThis page is generated from `prunesafe COMMAND -h`.\n".to_owned();
        let mut cli = Cli::command().term_width(110);
        cli.build();
        for command in cli.get_subcommands_mut().filter(|command| command.get_name() != "help") {
            let help = command.render_help().to_string();
            let lines: Vec<_> = help.lines().map(str::trim_end).collect();
            write!(page, "\n## {}\n\n```text\n{}\n```\n", command.get_name(), lines.join("\n")).unwrap();
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write("docs/commands.md", &page).unwrap();
        }
        let is_current = std::fs::read_to_string("docs/commands.md").unwrap() == page;
        assert!(is_current, "docs/commands.md is out of date: run scripts/update-docs");
    }
}
