//! A fault's proof covers the traffic that the database uses, and the fault's whole length.

use crate::faults::{assert_nothing_left, lab, proofs, script, wrap_etcd};
use crate::harness::{Project, eventually, is_root};

/// Runs etcd in a namespace inside the node, and publishes its ports as Docker does.
fn start_in_container(project: &Project, number: usize) {
    let (node, address) = (format!("n{number}"), format!("10.77.0.{}", 10 + number));
    let script = format!(
        "setsid -f unshare -n sh -c 'echo $$ >/tmp/container; exec sleep 1h' </dev/null >/dev/null 2>&1
         until [ -s /tmp/container ]; do sleep 0.05; done; inside=\"nsenter -n -t $(cat /tmp/container)\"
         ip link add docker0 type veth peer name eth0 netns $(cat /tmp/container)
         ip address add 172.17.0.1/24 dev docker0; ip link set docker0 up
         $inside sh -ec 'ip link set lo up; ip link set eth0 up; ip address add 172.17.0.2/24 dev eth0
                         ip route add default via 172.17.0.1'
         unshare -m sh -ec 'umount -n /proc/sys; echo 1 >/proc/sys/net/ipv4/ip_forward'
         iptables -t nat -A PREROUTING -i eth0 -p tcp --dport 2379 -j DNAT --to-destination 172.17.0.2
         iptables -t nat -A PREROUTING -i eth0 -p tcp --dport 7380 -j DNAT --to-destination 172.17.0.2:2380
         iptables -t nat -A POSTROUTING -o eth0 -s 172.17.0.0/24 -j MASQUERADE
         iptables -A FORWARD -j ACCEPT
         setsid -f $inside etcd --name {node} --data-dir /tmp/etcd --listen-client-urls http://0.0.0.0:2379 \
           --advertise-client-urls http://{address}:2379 --listen-peer-urls http://0.0.0.0:2380 \
           --initial-advertise-peer-urls http://{address}:7380 \
           --initial-cluster n1=http://10.77.0.11:7380,n2=http://10.77.0.12:7380 </dev/null >/dev/null 2>&1"
    );
    project.on(&node, &script);
}

#[test]
fn servers_behind_dnat_are_cut_off_and_the_proof_tries_their_ports() {
    let faults = [("1500ms", "{partition: {targets: [n1]}}")];
    let project = lab(2, &script("{attach: {client: etcd}}", "4s", faults));
    (1..=2).for_each(|number| start_in_container(&project, number));
    for (node, peer) in [("n1", "n2"), ("n2", "n1")] {
        let ask =
            format!(r#"exec 3<>/dev/tcp/{peer}/2379; printf "GET /health HTTP/1.0\r\n\r\n" >&3; cat <&3"#);
        let health = format!("bash -ec '{ask}' || :");
        eventually("a quorum", || project.on(node, &health).contains(r#""health":"true""#));
    }
    project.chaos(&["run", "tests.yaml"]).exits(0);
    assert_eq!(proofs(&project), ["1 links are cut, and all others work"]);
    // Without a quorum, nothing that begins during the cut can succeed until its end.
    let history = project.history("it");
    let cut = history.iter().skip_while(|record| record["f"] != "verify");
    let cut: Vec<_> = cut.take_while(|record| record["f"] != "heal").collect();
    let time = |record: &serde_json::Value| record["time"].as_u64().unwrap();
    let middle = time(cut[0]) + 300_000_000..time(cut[0]) + 600_000_000;
    assert!(!cut.iter().any(|record| record["type"] == "ok" && middle.contains(&time(record))), "{cut:#?}");
    assert_eq!(project.on("n1", "iptables -S | grep -v ^-P"), "-A FORWARD -j ACCEPT\n");

    // Now the peers' port alone escapes the rules, and only the nodes know of that port.
    let first_proof_with_a_leak_in = |chains: &[&str]| {
        let accept = |chain| format!(r"-I {chain} -p tcp -m multiport --ports 2380,7380 -j ACCEPT\n");
        let leak = format!(r#"sed "s/^COMMIT/{}COMMIT/""#, chains.iter().map(accept).collect::<String>());
        let stand_in = format!("printf '%s\\n' '#!/bin/sh' '{leak} | /usr/sbin/iptables-restore \"$@\"'");
        for node in ["n1", "n2"] {
            project.on(node, &format!("mkdir -p /run/lab/bin; cd /run/lab/bin; {stand_in} >iptables-restore; chmod +x iptables-restore"));
        }
        project.chaos(&["run", "tests.yaml"]).exits(2);
        project.notes("it", "verify")[0]["detail"].as_str().unwrap().to_owned()
    };
    let proof = first_proof_with_a_leak_in(&["FORWARD"]);
    assert!(proof.contains("2380,7380 -j ACCEPT` has let packets past"), "{proof}");
    let proof = first_proof_with_a_leak_in(&["INPUT", "FORWARD"]);
    assert!(proof.contains("still reaches") && proof.contains("port 7380"), "{proof}");
}

#[test]
fn a_fault_that_is_undone_midway_makes_a_pass_unknown() {
    // Each row: a fault, what undoes it behind chaos's back and where, and what its second proof says.
    let mut rows = vec![
        (
            "{partition: {targets: [n1]}}",
            "n1",
            "iptables -I INPUT -j ACCEPT",
            "n1: `-A INPUT -j ACCEPT` has let",
        ),
        ("{packet-loss: {targets: [n2]}}", "n2", "iptables -D CHAOS 3", "n2: its rules are gone"),
        ("{bandwidth: {targets: [n2]}}", "n2", "tc qdisc del dev eth0 root", "n2: its queueing discipline"),
        ("{pause: {targets: [n3]}}", "n3", "kill -s CONT $(pidof etcd)", "n3: etcd is running"),
        (
            "{kill: {targets: [n2]}}",
            "n2",
            "(start_daemon etcd \"bash /tmp/etcd-command\")",
            "etcd on n2 is running",
        ),
    ];
    if is_root() {
        rows.push((
            "{disk-full: {targets: [n2]}}",
            "n2",
            "rm /opt/chaos/data/.filler",
            "n2: the file that filled",
        ));
        rows.push((
            "{slow-disk: {targets: [n1], delay: 1h}}",
            "n1",
            "kill_daemons .stall",
            "n1: a write did not",
        ));
    }
    // The last two rebuild the rules and the queues, which must hide nothing and spoil nothing of their own.
    let later = [
        "{shell: {targets: all, inject: '. /tmp/tamper', verify: 'true', undo: 'true'}}",
        "{packet-loss: {targets: [n1]}}",
        "{bandwidth: {targets: [n2]}}",
    ];
    let faults = rows.iter().map(|row| ("2500ms", row.0)).chain(later.map(|fault| ("100ms", fault)));
    let project = lab(3, &script("{etcd: {from: bin}}", "6s", faults));
    // So that n2 can start the real etcd again, as a service manager would.
    wrap_etcd(&project, "printf '%q ' $etcd \"$@\" >/tmp/etcd-command; exec $etcd \"$@\"");
    for (_, node, tamper, _) in rows.iter().rev() {
        project.on(node, &format!("echo '{tamper}' >>/tmp/tamper"));
    }
    project.chaos(&["run", "tests.yaml"]).exits(2);
    let mut doubts = project.notes("it", "verify");
    doubts.retain(|proof| proof["held"] == false);
    assert_eq!(doubts.len(), rows.len(), "{doubts:#?}");
    for (doubt, (.., wanted)) in doubts.iter().zip(rows) {
        let detail = doubt["detail"].as_str().unwrap();
        assert!(
            detail.starts_with("just before its end") && detail.contains(wanted),
            "{wanted}: {doubts:#?}"
        );
    }
    assert_nothing_left(&project, &["n1", "n2", "n3"]);
}
