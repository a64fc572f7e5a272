# Four anomalies that PostgreSQL's documentation owns up to, each beside the setting that prevents it.
#
#   sudo chaos run examples/postgres.yaml
#
# The last two tests cut the power, which needs root. Without root, name the others with --only.

nodes: { lab: 2 }
time: 4s
clients: 6
rate: 1000

tests:
  # REPEATABLE READ is snapshot isolation: two transactions may each overwrite what the other read.
  - name: write-skew
    db:
      postgres: { isolation: repeatable-read }
    workload: &few-keys
      list-append: { consistency: serializable, keys: 4 }
    time: 30s
    ops-per-client: 150
    expect: invalid

  - name: serializable
    db:
      postgres: { isolation: serializable }
    workload: *few-keys
    time: 30s
    ops-per-client: 150

  # Likewise, two transactions may each insert a row into a range that the other found without it.
  - name: phantom
    db:
      postgres: { isolation: repeatable-read }
    workload: &inserts-only
      predicate: { consistency: serializable, ranges: 2, mix: { update: 0 } }
    time: 30s
    ops-per-client: 150
    expect: invalid

  - name: no-phantom
    db:
      postgres: { isolation: serializable }
    workload: *inserts-only
    time: 30s
    ops-per-client: 150

  # A standby that is cut off goes on answering.
  - name: stale-standby
    db:
      postgres: { reads: standby }
    workload: { bank: { accounts: 3 } }
    script: &cut-off-the-standby
      - { at: 1s, for: 2s, nemesis: { partition: { targets: [n2] } } }
    expect: invalid

  - name: primary-reads
    db:
      postgres: { reads: primary }
    workload: { bank: { accounts: 3 } }
    script: *cut-off-the-standby

  # A commit is acknowledged before it is on disk. The log is flushed as seldom as PostgreSQL allows.
  - name: lost-writes
    db:
      postgres:
        settings: { synchronous_commit: "off", wal_writer_delay: 10s }
    workload: set
    script: &cut-the-power
      - { at: 2s, for: 500ms, nemesis: { power-loss: { targets: [n1] } } }
    expect: invalid

  - name: synchronous-commit
    db:
      postgres:
        settings: { synchronous_commit: "on", wal_writer_delay: 10s }
    workload: set
    script: *cut-the-power
