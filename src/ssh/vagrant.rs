//! The endpoints of a Vagrant project.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::config::output;
use super::{Endpoint, Host};

impl Endpoint {
    /// The machines of the Vagrant project in `folder`.
    pub fn of_vagrant(folder: &Path) -> Result<Vec<Self>> {
        ensure!(
            folder.is_dir(),
            "there is no folder {}; `chaos init --vagrant` writes one, and --lab needs none",
            folder.display()
        );
        let config =
            output(Command::new("vagrant").arg("ssh-config").current_dir(folder)).with_context(|| {
                format!("Vagrant gave no nodes; run `vagrant up` in {}, or use --lab", folder.display())
            })?;
        // Plugins print their own lines among Vagrant's.
        let settings = config.lines().filter(|line| line.starts_with("Host ") || line.starts_with("  "));
        let mut file = tempfile::NamedTempFile::new()?;
        settings.clone().try_for_each(|line| writeln!(file, "{line}"))?;

        let mut machines = Vec::new();
        for name in settings.filter_map(|line| line.strip_prefix("Host ")).map(str::trim) {
            let mut endpoint = Self::resolve(&Host::new(name), Some(file.path()))?;
            endpoint.known_hosts = vec![folder.join(".vagrant/chaos_known_hosts")];
            endpoint.host_key_alias = Some(format!("{name}-{}", incarnation(folder, &endpoint)));
            endpoint.has_management_network = true;
            machines.push(endpoint);
        }
        ensure!(!machines.is_empty(), "no machine is up; run `vagrant up` in {}", folder.display());
        Ok(machines)
    }
}

/// Differs each time a Vagrant machine is created, so that its host key may differ too.
fn incarnation(folder: &Path, machine: &Endpoint) -> String {
    let providers = folder.join(".vagrant/machines").join(machine.given.name()).read_dir();
    let ids = providers.into_iter().flatten().flatten().map(|provider| provider.path().join("id"));
    let bytes: Vec<u8> = ids.chain(machine.keys.clone()).flat_map(std::fs::read).flatten().collect();
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, &bytes).as_ref()[..8])
}
