nodes: { lab: 1 }
workload: tickets
clients: 3
rate: 100
time: 5s
script:
  - { at: 1s, for: 1s, nemesis: refuse-writes }
  - { at: 3s, for: 1s, nemesis: { kill: { targets: leader } } }

tests:
  - name: durable
    db: { redis: { durable: true } }
  - name: in-memory
    db: redis
    expect: invalid

  - name: etcd
    db: etcd
    script: []
  - name: unlocked-postgres
    db: { postgres: { isolation: read-committed, locking-reads: false } }
    script: []
    rate: 1000
    expect: invalid
