//! A plan to a test: its database, workload and faults, made from their names and options.

use std::path::Path;

use serde_json::{Value, json};

use super::databases;
use super::mistake::{Flaw, Place};
use super::validate::validate;
use crate::db::Db;
use crate::nemesis::Offer;
use crate::plan::Plan;
use crate::registry::{Entries, Registry};
use crate::runner::{Named, Test};

/// Makes and validates the parts of `plan`, whose paths are relative to `folder` unless it has its own.
pub fn resolve(plan: &Plan, folder: &Path, registry: &Registry) -> Result<Test, Flaw> {
    let Registry { dbs, workloads, nemeses, .. } = &databases::extend(registry, plan, folder)?;
    let db = build("db", &plan.db, dbs).map_err(|flaw| flaw.under(&Place::of("db")))?;
    let in_workload = |flaw: Flaw| flaw.under(&Place::of("workload"));
    let workload = build("workload", &plan.workload, workloads).map_err(in_workload)?.name;
    let (make, (_, options)) =
        (workloads[&workload].build.clone(), chosen("workload", &plan.workload, workloads)?);
    let offer = offer(&db);
    let build_nemesis = |(choice, place): (_, Place)| {
        let mut nemesis = build("nemesis", choice, nemeses).map_err(|flaw| flaw.under(&place))?;
        let adapted = nemesis.it.adapt(&offer);
        adapted.map_err(|error| Flaw::new(place, format!("{}: {error:#}", nemesis.name))).map(|()| nemesis)
    };
    let nemeses: Vec<_> =
        plan.nemesis_choices().zip(nemesis_places(plan)).map(build_nemesis).collect::<Result<_, _>>()?;

    let faults: indexmap::IndexSet<&str> = nemeses.iter().map(|nemesis| nemesis.name.as_str()).collect();
    let default_name = [workload.as_str()].into_iter().chain(faults).collect::<Vec<_>>().join("-");
    let name = plan.name.as_ref().map_or(default_name, |name| name.0.clone());
    let test = Test {
        family: name.clone(),
        name,
        folder: plan.folder.as_ref().map_or(folder.to_owned(), |own| folder.join(own)),
        source: None,
        plan: plan.clone(),
        db: Named { name: db.name, it: db.it.into() },
        new_workload: Box::new(move || make(&options).expect("it has been built from these options before")),
        nemeses,
    };
    // So that a complaint cannot quote a secret.
    test.public_plan();
    validate(&test).map(|()| test)
}

pub fn offer(db: &Named<impl AsRef<dyn Db>>) -> Offer {
    let (it, profile) = (db.it.as_ref(), db.it.as_ref().profile());
    Offer {
        name: db.name.clone(),
        package: it.package(),
        least_members: it.operator().membership().map(|members| members.least_nodes()),
        variables: profile.variables,
        faults: profile.faults,
    }
}

/// In the order of [`Plan::nemesis_choices`].
pub fn nemesis_places(plan: &Plan) -> impl Iterator<Item = Place> {
    let random = (0..plan.nemesis.0.len()).map(|index| Place::of("nemesis").item(index));
    random.chain((0..plan.script.len()).map(|index| Place::of("script").item(index).key("nemesis")))
}

/// The name and the options of a choice: a bare name, or a map with one key.
pub fn chosen<T: ?Sized>(kind: &str, choice: &Value, entries: &Entries<T>) -> Result<(String, Value), Flaw> {
    let names = || entries.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    let (name, options) = match choice {
        Value::String(name) => (name, &Value::Null),
        Value::Object(map) if map.len() == 1 => map.iter().next().expect("there is one"),
        Value::Null => {
            return Err(Flaw::new(
                Place::default(),
                format!("the test has no `{kind}`; choose one of {}", names()),
            ));
        }
        _ => {
            let form = "is one name, or one name with its options indented below it";
            return Err(Flaw::new(Place::default(), format!("a {kind} {form}; choose from {}", names())));
        }
    };
    let complaint = match options {
        _ if !entries.contains_key(name) => format!("unknown {kind} `{name}`; choose one of {}", names()),
        Value::Null => return Ok((name.clone(), json!({}))),
        Value::Object(_) => return Ok((name.clone(), options.clone())),
        _ => format!("the options of `{name}` must be a map; `chaos list` shows them"),
    };
    Err(Flaw::new(Place::of(name), complaint))
}

pub fn build<T: ?Sized>(kind: &str, choice: &Value, entries: &Entries<T>) -> Result<Named<Box<T>>, Flaw> {
    let (name, options) = chosen(kind, choice, entries)?;
    let it = (entries[&name].build)(&options).map_err(|error| Flaw::of_serde(Place::of(&name), &error))?;
    Ok(Named { name, it })
}
