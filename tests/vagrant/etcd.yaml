# For scripts/vagrant-test. Emulated guests are slow, so etcd and chaos are given time.

nodes: { vagrant: vagrant }
db:
  etcd:
    from: etcd
    settings: { heartbeat-interval: 1500, election-timeout: 15000 }
workload: list-append
clients: 2
rate: 1
timeout: 30s
ready-timeout: 10m
lease: 30s

tests:
  - name: finished
    time: 70s
    script:
      - { at: 30s, for: 4s, nemesis: { clock: { targets: leader, by: 2d, direction: backward } } }
      - { at: 36s, for: 4s, nemesis: { clock: { mode: strobe, targets: one, by: 30s } } }
      - at: 42s
        for: 4s
        nemesis: { packet-delay: { targets: one, delay: 20ms, reorder: 25%, duplicate: 5%, corrupt: 5% } }
      - { at: 48s, for: 4s, nemesis: { packet-delay: { targets: one, delay: 2s, jitter: 50ms } } }
      - { at: 54s, for: 4s, nemesis: { bandwidth: { targets: one } } }
      - { at: 60s, for: 4s, nemesis: { partition: { shape: bridge } } }

  # The check kills chaos while the last five are in force. The first two must not take them along.
  - name: abandoned
    time: 1h
    script:
      - { at: 1s, for: 9s, nemesis: { clock: { targets: [n1], by: 5m } } }
      - { at: 2s, for: 9s, nemesis: { packet-delay: { targets: [n3], delay: 100ms } } }
      - { at: 3s, for: 50m, nemesis: { clock: { targets: [n1], by: 1h, direction: forward } } }
      - { at: 4s, for: 50m, nemesis: { clock: { targets: [n2], by: 1h, mode: strobe, period: 1s } } }
      - { at: 5s, for: 50m, nemesis: { packet-delay: { targets: [n3], delay: 400ms } } }
      - { at: 6s, for: 50m, nemesis: { bandwidth: { targets: [n3] } } }
      - { at: 7s, for: 50m, nemesis: { partition: { targets: [n2] } } }
