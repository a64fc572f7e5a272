//! chaos with a database, a client, a workload, a model and a fault of one's own. They ask whether
//! a database, used to number tickets, ever hands out a number twice. docs/extending.md explains them.
//!
//!     cargo run --example tickets -- run examples/tickets/tests.yaml

use std::sync::Arc;

use anyhow::{Result, ensure};
use chaos::checker::{Model, Settings};
use chaos::{Capability, Entries, Operations};
use chaos::{Client, Cluster, DATA, Daemon, Db, Failure, Fault, Nemesis, Node, Package, Promise, Registry};
use chaos::{Request, Response, Rng, Schema, Seat, Targets, Workload, async_trait, on_each};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

fn main() -> std::process::ExitCode {
    Registry::default()
        .db::<Redis>("redis")
        .workload::<Tickets>("tickets")
        .model("dispenser", "each ticket is one more than the last", Dispenser)
        .nemesis::<RefuseWrites>("refuse-writes")
        .main()
}

const PORT: u16 = 6379;

/// One Redis server, on the first node.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Redis {
    /// Whether it logs each write before it answers.
    #[serde(default)]
    durable: bool,
}

#[async_trait]
impl Db for Redis {
    fn package(&self) -> Package {
        Package { programs: vec!["redis-server".into(), "redis-cli".into()], ..Package::default() }
    }

    fn processes(&self) -> Vec<String> {
        vec!["redis".into()]
    }

    async fn set_up(&self, cluster: &Cluster) -> Result<()> {
        let log = if self.durable { "--appendonly yes --appendfsync always" } else { "" };
        let command = format!("redis-server --protected-mode no --dir {DATA} {log}");
        cluster.nodes()[0].start(Daemon::new("redis", command, Some(PORT))).await
    }

    async fn ready(&self, cluster: &Cluster) -> Result<()> {
        cluster.nodes()[0].run("redis-cli ping | grep -x PONG").await.map(drop)
    }

    fn has_leaders(&self) -> bool {
        true
    }

    async fn leaders(&self, cluster: &Cluster, _: Option<&str>) -> Result<Vec<Node>> {
        Ok(cluster.nodes()[..1].to_vec())
    }

    async fn connect(&self, cluster: &Cluster, _: &Node, _: &Schema) -> Result<Box<dyn Client>> {
        let stream = TcpStream::connect((cluster.nodes()[0].client_address(), PORT)).await?;
        Ok(Box::new(Connection(BufReader::new(stream))))
    }
}

struct Connection(BufReader<TcpStream>);

#[async_trait]
impl Client for Connection {
    async fn invoke(&mut self, request: &Request) -> Result<Response, Failure> {
        if request.f() != "take" {
            return Err(Failure::Rejected("this client only takes tickets".into()));
        }
        let mut reply = String::new();
        self.0.write_all(b"INCR tickets\r\n").await?;
        self.0.read_line(&mut reply).await?;
        match reply.strip_suffix("\r\n").and_then(|line| line.split_at_checked(1)) {
            Some((":", ticket)) => Ok(Response::Number(Some(ticket.parse()?))),
            Some(("-", error)) => Err(Failure::Rejected(error.into())),
            _ => Err(Failure::Unknown("the connection was closed".into())),
        }
    }
}

/// Takes one ticket after another.
#[derive(Deserialize, JsonSchema)]
struct Tickets;

impl Workload for Tickets {
    fn schema(&self) -> Schema {
        Schema::Other("tickets".into())
    }

    fn check(&self, _: usize, _: Promise) -> Settings {
        Settings { final_reads: true, ..Settings::new("dispenser") }
    }

    fn operations(&self) -> Arc<dyn Operations> {
        Arc::new(Tickets)
    }

    fn next(&mut self, _: Seat, _: &mut Rng) -> Request {
        take()
    }

    fn final_requests(&mut self, _: Seat) -> Vec<Request> {
        vec![take()]
    }
}

fn take() -> Request {
    Request::Other { f: "take".into(), value: ().into() }
}

#[async_trait]
impl Operations for Tickets {
    fn needs(&self) -> &[Capability] {
        &[Capability::Txn]
    }

    async fn perform(&self, client: &mut dyn Client, _: &Request) -> Result<Response, Failure> {
        const KEY: i64 = 0;
        let add_one = |read: &Entries| Ok([(KEY, read.get(&KEY).map_or(0, |last| last.value) + 1)].into());
        let written = client.txn()?.modify(&[KEY], &add_one).await?;
        Ok(Response::Number(Some(written[&KEY].value)))
    }
}

struct Dispenser;

#[derive(Deserialize)]
#[serde(tag = "f", rename_all = "kebab-case")]
enum Call {
    Take,
}

impl Model for Dispenser {
    type State = u64;
    type Request = Call;
    type Response = u64;

    fn initial(&self) -> u64 {
        0
    }

    fn step(&self, last: &u64, Call::Take: &Call, ticket: Option<&u64>) -> Option<u64> {
        ticket.is_none_or(|ticket| *ticket == last + 1).then_some(last + 1)
    }
}

/// Makes Redis refuse writes, as it does when its replicas are gone.
#[derive(Deserialize, JsonSchema)]
struct RefuseWrites;

#[async_trait]
impl Nemesis for RefuseWrites {
    fn targets(&self) -> Targets {
        Targets::Leader
    }

    async fn invoke(&self, fault: &Fault) -> Result<()> {
        let strike = async |node: &Node| {
            // A server that is down has forgotten the setting anyway.
            fault.on_undo(node, "redis-cli config set min-replicas-to-write 0 || :").await?;
            node.run("redis-cli config set min-replicas-to-write 1").await
        };
        on_each(&fault.targets, strike).await.map(drop)
    }

    async fn verify(&self, fault: &Fault) -> Result<String> {
        let replies = on_each(&fault.targets, |node| node.run("redis-cli set probe 1")).await?;
        ensure!(replies.iter().all(|reply| reply.starts_with("NOREPLICAS")), "a write went through");
        Ok("a write is refused".into())
    }
}
