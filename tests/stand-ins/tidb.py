#!/usr/bin/python3
"""Stand-ins for pd-server, tikv-server and tidb-server, chosen by the name of this file.

They are not TiDB. They refuse the flags that either 2.1 or 8.5 would refuse, answer the probes, and
exit where 2.1 does. Behind every port 4000 is one real MariaDB, on the first node.
"""

import argparse
import json
import os
import re
import socket
import socketserver
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable

TIKV_STATUS_PORT = 20180
MARIADB_PORT = 3306
# How long a new cluster has a single replica.
REPLICATION_SECONDS = 3


def parse_flags(*names: str) -> dict[str, str]:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in (*names, "--config"):
        parser.add_argument(name, required=True)
    return vars(parser.parse_args())


def read_config(path: str) -> dict[str, Any]:
    """As the TOML parsers of 2.1 would, which know no dotted keys."""
    section, values = "", {}
    with open(path, encoding="utf-8") as file:
        for line in file.read().splitlines():
            if header := re.fullmatch(r"\[([a-z.-]+)\]", line):
                section = header[1] + "."
            elif pair := re.fullmatch(r"([a-z-]+) = (.+)", line):
                values[section + pair[1]] = json.loads(pair[2])
            else:
                sys.exit(f"{path}: bad line {line!r}")
    return values


def listen_port(address: str) -> int:
    host, port = address.removeprefix("http://").split(":")
    socket.inet_aton(host)  # Only advertised addresses may be names.
    return int(port)


def get(address: str, path: str) -> Any:
    try:
        with urllib.request.urlopen(f"http://{address}{path}", timeout=1) as answer:
            return json.load(answer)
    except OSError:
        return None


def serve(port: int, answer: Callable[[str], Any]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = answer(self.path)
            self.send_response(500 if body is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps("not bootstrapped" if body is None else body).encode())

        def log_message(self, format: str, *args: Any) -> None:
            pass

    threading.Thread(target=ThreadingHTTPServer(("", port), Handler).serve_forever, daemon=True).start()


def pd() -> None:
    flags = parse_flags(
        "--name", "--client-urls", "--advertise-client-urls", "--peer-urls", "--advertise-peer-urls",
        "--initial-cluster", "--data-dir",
    )
    config = read_config(flags["config"])
    members = dict(member.split("=") for member in flags["initial_cluster"].split(","))
    assert members[flags["name"]] == flags["advertise_peer_urls"], "not a member"
    hosts = {name: url.split("/")[2].split(":")[0] for name, url in members.items()}
    os.makedirs(flags["data_dir"], exist_ok=True)

    def answer(path: str) -> Any:
        if path == "/pd/health":
            return [{"name": name, "member_id": 2**63, "health": bool(get(url[7:], "/"))} for name, url in members.items()]
        if path == "/pd/api/v1/leader":
            return {"name": next(iter(members))}
        ages = {host: age for host in hosts.values() if (age := get(f"{host}:{TIKV_STATUS_PORT}", "/"))}
        if not ages:
            return None
        if path == "/pd/api/v1/stores":
            stores = [{"id": id, "address": f"{host}:20160", "state_name": "Up"} for id, host in enumerate(ages, 1)]
            return {"count": len(stores), "stores": [{"store": store} for store in stores]}
        if path == "/pd/api/v1/regions":
            is_new = max(ages.values()) < REPLICATION_SECONDS
            replicas = range(1, config["replication.max-replicas"] + 1)
            peers = [{"store_id": id, "is_learner": is_new and id > 1} for id in replicas]
            return {"count": 1, "regions": [{"id": 2, "peers": peers, "leader": peers[0]}]}
        return None

    serve(listen_port(flags["peer_urls"]), lambda _: True)
    serve(listen_port(flags["client_urls"]), answer)
    threading.Event().wait()


def tikv() -> None:
    flags = parse_flags("--addr", "--advertise-addr", "--status-addr", "--pd", "--data-dir")
    config = read_config(flags["config"])

    def millis(key: str) -> int:
        text = config[f"raftstore.{key}"]
        return int(text[:-2]) if text.endswith("ms") else int(text[:-1]) * 1000

    election = millis("raft-base-tick-interval") * (config["raftstore.raft-election-timeout-ticks"] - 1)
    assert millis("raft-store-max-leader-lease") <= election, "the lease outlasts an election"
    assert not flags["advertise_addr"].startswith("0.0.0.0"), "cannot advertise 0.0.0.0"
    if not any(get(address, "/pd/api/v1/leader") for address in flags["pd"].split(",")):
        sys.exit("no PD answers")
    os.makedirs(flags["data_dir"], exist_ok=True)
    born = os.stat(flags["data_dir"]).st_mtime
    serve(listen_port(flags["status_addr"]), lambda _: time.time() - born)
    serve(listen_port(flags["addr"]), lambda _: True)
    threading.Event().wait()


def start_mariadb() -> None:
    data = os.environ["TMPDIR"] + "/mariadb"
    options = ["--no-defaults", "--user=root", f"--datadir={data}", "--innodb-log-file-size=8M"]
    if not os.path.exists(data):
        subprocess.run(["mariadb-install-db", *options], check=True)
    subprocess.Popen(["mariadbd", *options, "--skip-grant-tables", "--skip-name-resolve", f"--socket={data}/socket"])


def translate(query: bytes) -> bytes:
    """MariaDB's repeatable read allows what TiDB's pessimistic mode does, so that is what it claims."""
    if query == b"SELECT @@tidb_txn_mode":
        return b"SELECT 'pessimistic'"
    if query == b"SELECT @@tidb_disable_txn_auto_retry":
        return b"SELECT 1"  # As in 8.5, whatever it was set to.
    if query.startswith(b"SET tidb_"):
        print(query.decode(), flush=True)
        return b"DO 0"
    return query


def tidb() -> None:
    flags = parse_flags("-P", "--status", "--host", "--advertise-address", "--store", "--path", "--log-slow-query")
    config = read_config(flags["config"])
    assert config["socket"] == "", "2.1 would listen there alone, and 8.5 has one in /tmp by default"
    assert config["temp-dir"].startswith("/opt/chaos/"), "8.5 would leave files in /tmp"
    assert flags["store"] == "tikv", "this would be a private database"
    assert os.environ["TZ"] == "UTC", "TiKV may not know the time zone"
    pds = flags["path"].split(",")
    if not any(get(address, "/pd/api/v1/stores") for address in pds):
        sys.exit("no TiKV has joined")
    first = pds[0].split(":")[0]
    if first == flags["advertise_address"]:
        start_mariadb()

    class Relay(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((first, MARIADB_PORT), timeout=3) as server:
                server.settimeout(None)
                threading.Thread(target=self.relay_answers, args=[server], daemon=True).start()
                while header := self.rfile.read(4):
                    packet = self.rfile.read(int.from_bytes(header[:3], "little"))
                    if header[3] == 0:
                        packet = packet[:1] + translate(packet[1:])
                    server.sendall(len(packet).to_bytes(3, "little") + header[3:] + packet)
                server.shutdown(socket.SHUT_RDWR)

        def relay_answers(self, server: socket.socket) -> None:
            try:
                while answer := server.recv(65536):
                    self.request.sendall(answer)
                self.request.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass

    serve(int(flags["status"]), lambda _: {"version": "stand-in"})
    socketserver.ThreadingTCPServer.allow_reuse_address = True
    socketserver.ThreadingTCPServer((flags["host"], int(flags["P"])), Relay).serve_forever()


if __name__ == "__main__":
    {"pd-server": pd, "tikv-server": tikv, "tidb-server": tidb}[os.path.basename(sys.argv[0])]()
