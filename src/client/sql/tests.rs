//! The SQL client against a scripted PostgreSQL, for answers that a real one seldom gives.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::client::stored::GARBAGE;
use crate::client::{Entry, Failure, Kv, MicroOp, Schema, Sql, Txn};

#[derive(Clone, Copy)]
enum Reply {
    /// With this SQLSTATE.
    Error(&'static str),
    Rows(&'static [&'static [&'static str]]),
}

/// The reply to statements that start with each word. All others succeed, with no rows.
type Script = Vec<(&'static str, Reply)>;

fn message(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn encode(reply: Reply) -> Vec<u8> {
    let rows = match reply {
        Reply::Error(code) => return message(b'E', format!("SERROR\0C{code}\0Mscripted\0\0").as_bytes()),
        Reply::Rows(rows) => rows,
    };
    let width = rows.first().map_or(0, |row| row.len());
    let count = (width as u16).to_be_bytes().to_vec();
    // A column with no name, table or type is 19 zeros.
    let mut bytes = message(b'T', &[count.clone(), vec![0; 19 * width]].concat());
    for row in rows {
        let cells = row.iter().map(|cell| [&(cell.len() as u32).to_be_bytes(), cell.as_bytes()].concat());
        bytes.extend(message(b'D', &[count.clone(), cells.flatten().collect()].concat()));
    }
    [bytes, message(b'C', b"DONE\0")].concat()
}

async fn serve(mut stream: TcpStream, script: Script) -> std::io::Result<()> {
    let mut is_logged_in = false;
    loop {
        if is_logged_in {
            stream.read_u8().await?;
        }
        let mut body = vec![0; stream.read_u32().await? as usize - 4];
        stream.read_exact(&mut body).await?;
        let scripted = script.iter().find(|(word, _)| body.starts_with(word.as_bytes()));
        let answer = match std::mem::replace(&mut is_logged_in, true) {
            true => encode(scripted.map_or(Reply::Rows(&[]), |(_, reply)| *reply)),
            false => message(b'R', &[0; 4]),
        };
        stream.write_all(&[answer, message(b'Z', b"I")].concat()).await?;
    }
}

async fn client(script: Script) -> SqlClient {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let login = Login::new(Dialect::Postgres, "127.0.0.1", listener.local_addr().unwrap().port(), "a", "b");
    tokio::spawn(async move { serve(listener.accept().await?.0, script).await });
    let connection = Connection::open(&login).await.unwrap();
    SqlClient::new(connection, "t", &Schema::Registers { tables: 1 })
}

#[tokio::test]
async fn a_transaction_fails_only_if_it_cannot_have_committed() {
    let (conflict, shutdown) = (Reply::Error("40001"), Reply::Error("57P01"));
    type Kind = fn(String) -> Failure;
    let cases: [(Script, Kind); 6] = [
        (vec![("INSERT", conflict)], Failure::Rejected),
        (vec![("INSERT", conflict), ("ROLLBACK", shutdown)], Failure::Aborted),
        (vec![("INSERT", shutdown)], Failure::Aborted),
        (vec![("COMMIT", conflict)], Failure::Rejected),
        (vec![("COMMIT", conflict), ("ROLLBACK", shutdown)], Failure::Unknown),
        (vec![("COMMIT", shutdown)], Failure::Unknown),
    ];
    for (script, kind) in cases {
        let change = |_: &_| Ok([(0, 1)].into());
        for failure in [
            client(script.clone()).await.execute(&[MicroOp::Write(0, 1)]).await.unwrap_err(),
            client(script.clone()).await.modify(&[0], &change).await.unwrap_err(),
            client(script).await.transaction(&["INSERT".into()]).await.unwrap_err(),
        ] {
            assert_eq!(failure, kind(failure.message().to_owned()));
        }
    }
}

#[tokio::test]
async fn so_does_a_single_write() {
    let (conflict, shutdown) = (Reply::Error("40P01"), Reply::Error("57P01"));
    type Kind = fn(String) -> Failure;
    let cases: [(Reply, Kind); 2] = [(Reply::Rows(&[]), Failure::Rejected), (shutdown, Failure::Unknown)];
    for (rollback, kind) in cases {
        let mut client =
            client(vec![("INSERT", conflict), ("UPDATE", conflict), ("ROLLBACK", rollback)]).await;
        for failure in [
            client.put(0, 1).await.unwrap_err(),
            client.insert(0, 1).await.unwrap_err(),
            client.add(0, 1).await.unwrap_err(),
            client.compare_and_set(0, 1, 2).await.unwrap_err(),
        ] {
            assert_eq!(failure, kind("error 40P01: scripted".to_owned()));
        }
    }
}

#[tokio::test]
async fn two_rows_with_one_key_reach_the_checker_as_garbage() {
    let read = client(vec![("SELECT", Reply::Rows(&[&["0", "1"], &["0", "1"]]))]).await.get(0).await;
    assert_eq!(read, Ok(Some(GARBAGE)));

    let rows = Reply::Rows(&[&["0", "5", "0"], &["1", "5", "0"], &["0", "5", "0"]]);
    let entries = [(0, GARBAGE), (1, 5)].map(|(key, value)| (key, Entry { value, version: 0 }));
    assert_eq!(client(vec![("SELECT", rows)]).await.scan().await, Ok(entries.into()));
}
