//! `prunesafe restore-crds`.

use std::io::Write;

use anyhow::Context;
use clap::Args;

use crate::cluster::Connection;
use crate::webhook::attached::interception::{grants, restore_all};

#[derive(Args)]
pub struct RestoreCrds {
    /// Afterwards, delete this ClusterRole, with the binding and the ServiceAccount of the same name, as the chart's Job does
    #[arg(long, value_name = "NAME")]
    give_up_role: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl RestoreCrds {
    pub fn run(self) -> anyhow::Result<()> {
        super::connected(&self.connection, async |api| {
            let names = restore_all(api).await?;
            super::print(|out| match &names[..] {
                [] => writeln!(out, "No CRD is intercepted."),
                names => writeln!(out, "Restored {}.", names.join(", ")),
            })?;
            if let Some(role) = &self.give_up_role {
                grants::give_up(api, role).await.with_context(|| format!("cannot delete the ClusterRole {role}"))?;
            }
            Ok(())
        })
    }
}
