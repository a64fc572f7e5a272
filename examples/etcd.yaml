# etcd's serializable reads are stale on a node that is cut off, as its documentation says.
# Its default, linearizable reads are not.
# Nor does its lock exclude a holder whose lease has run out, unless each write is fenced.
#
#   chaos run examples/etcd.yaml

nodes: { lab: 5 }
workload: register
time: 15s
interval: 3s
timeout: 1s
rate: 200

tests:
  - name: linearizable-reads
    db: etcd
    nemesis:
      - partition: { shape: halves }
      - kill: { targets: minority }

  - name: serializable-reads
    db:
      etcd: { reads: serializable }
    # Long enough for the majority to elect a leader, even after a few split votes.
    script:
      - { at: 1s, for: 13s, nemesis: { partition: { shape: halves } } }
    expect: invalid

  # A holder stalls until its lease has run out, and then writes as if it still held the lock.
  - name: unfenced-lock
    db: etcd
    workload:
      lock: { fenced: false }
    time: 8s
    tries: 3
    expect: invalid

  - name: fenced-lock
    db: etcd
    workload:
      lock: { fenced: true }
    time: 8s
