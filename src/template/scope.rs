//! The variables that a template sees.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use minijinja::value::{Enumerator, Object, Serde};
use minijinja::{Error, ErrorKind, State, Value};

use super::Condition;
use crate::os::{CONF, Cluster, DATA, LOG, Node, PREFIX, ROOT};

pub(super) const NAMES: [&str; 15] = [
    "node",
    "nodes",
    "peers",
    "roles",
    "target",
    "joining",
    "namespace",
    "settings",
    "options",
    "here",
    "bin",
    "prefix",
    "conf",
    "data",
    "log",
];

/// The values that a database gives its templates, which are the same on every node.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// For `{{ settings.NAME }}`.
    pub settings: BTreeMap<String, serde_json::Value>,
    /// For `{{ options.NAME }}`.
    pub options: BTreeMap<String, serde_json::Value>,
    /// For `{{ roles.NAME }}`, the nodes on which a condition holds.
    pub roles: BTreeMap<String, Condition>,
    /// The folder of the description, if it has a file of its own.
    pub here: Option<PathBuf>,
}

/// The values of the variables, on one node.
#[derive(Clone)]
pub struct Scope(pub(super) BTreeMap<&'static str, Value>);

impl Scope {
    pub fn new(cluster: &Cluster, me: &Node, variables: &Variables) -> Self {
        let nodes: Vec<_> = cluster.nodes().iter().map(real_node).collect();
        Self::of(&nodes, me.index(), cluster.namespace(), variables)
    }

    /// One for each of five made-up nodes.
    pub(super) fn rehearsals(variables: &Variables) -> Vec<Self> {
        let made_up = |index| node(index, &format!("n{}", index + 1), "192.0.2.1");
        let nodes: Vec<_> = (0..5).map(made_up).collect();
        (0..nodes.len()).map(|me| Self::of(&nodes, me, "chaos_0", variables)).collect()
    }

    /// For what is settled before there are any nodes.
    pub fn without_nodes(variables: &Variables) -> Self {
        let map = |name: &str, values: &BTreeMap<String, serde_json::Value>| {
            let fields = values.iter().map(|(name, value)| (name.clone(), Serde(value).into())).collect();
            StrictMap::value(name, &format!("`{name}`"), fields)
        };
        let here = variables.here.as_ref().map_or(".".into(), |folder| folder.to_string_lossy());
        Self(BTreeMap::from([
            ("settings", map("settings", &variables.settings)),
            ("options", map("options", &variables.options)),
            ("here", here.as_ref().into()),
            ("bin", format!("{ROOT}/bin").into()),
            ("prefix", PREFIX.into()),
            ("conf", CONF.into()),
            ("data", DATA.into()),
            ("log", LOG.into()),
        ]))
    }

    /// For a command that is about another node.
    pub fn about(mut self, target: &Node) -> Self {
        self.0.insert("target", real_node(target));
        self
    }

    /// For a node that comes back empty, after the cluster has answered `welcome`.
    pub fn joining(mut self, welcome: &str) -> Self {
        self.0.insert("joining", if welcome.is_empty() { true.into() } else { welcome.into() });
        self
    }

    pub(super) fn of(nodes: &[Value], me: usize, namespace: &str, variables: &Variables) -> Self {
        let common = Self::without_nodes(variables);
        let on = |me: usize| {
            let mut scope = common.clone();
            scope.0.extend([
                ("node", nodes[me].clone()),
                ("target", nodes[me].clone()),
                ("nodes", nodes.to_vec().into()),
                ("peers", [&nodes[..me], &nodes[me + 1..]].concat().into()),
                ("joining", false.into()),
                ("namespace", namespace.into()),
            ]);
            scope
        };
        // A condition that fails here is reported where it is tried by itself.
        let members = |condition: &Condition| -> Vec<Value> {
            let holds = |index: &usize| condition.holds(&on(*index)).unwrap_or(false);
            (0..nodes.len()).filter(holds).map(|index| nodes[index].clone()).collect()
        };
        let roles = variables.roles.iter().map(|(name, condition)| (name.clone(), members(condition).into()));
        let mut scope = on(me);
        scope.0.insert("roles", StrictMap::value("roles", "`roles`", roles.collect()));
        scope
    }
}

fn real_node(it: &Node) -> Value {
    node(it.index(), it.name(), it.address())
}

pub(super) fn node(index: usize, name: &str, address: &str) -> Value {
    let fields = [("name", name.into()), ("address", address.into()), ("index", index.into())];
    StrictMap::value(
        name,
        "a node",
        fields.map(|(field, value): (&str, Value)| (field.to_owned(), value)).into(),
    )
}

/// A map that answers a misspelt key with the right ones.
#[derive(Debug)]
struct StrictMap {
    /// What it prints as.
    name: String,
    /// What an error calls it.
    owner: String,
    fields: BTreeMap<String, Value>,
}

impl StrictMap {
    fn value(name: &str, owner: &str, fields: BTreeMap<String, Value>) -> Value {
        Value::from_object(Self { name: name.to_owned(), owner: owner.to_owned(), fields })
    }
}

impl Object for StrictMap {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let misspelt = || {
            let known = self.fields.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let known = if known.is_empty() { "nothing" } else { &known };
            // Of a kind that a rehearsal takes as certain.
            Error::new(ErrorKind::UnknownMethod, format!("{} has no `{key}`; it has {known}", self.owner))
                .into()
        };
        Some(self.fields.get(key.as_str()?).cloned().unwrap_or_else(misspelt))
    }

    /// `get("name")` and `get("name", default)` are for a key that may be absent.
    fn call_method(
        self: &Arc<Self>,
        _: &mut State,
        method: &str,
        arguments: &[Value],
    ) -> Result<Value, Error> {
        let ("get", [key, default @ ..]) = (method, arguments) else {
            return Err(ErrorKind::UnknownMethod.into());
        };
        let found = key.as_str().and_then(|key| self.fields.get(key));
        Ok(found.or(default.first()).cloned().unwrap_or(().into()))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.keys().map(|key| key.as_str().into()).collect())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
