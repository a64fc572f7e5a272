# TiDB on five Vagrant machines:
#
#   (cd vagrant && vagrant up) && chaos run tests.yaml
#
# With --lab it runs on this Linux machine instead, if that has 22 GiB of memory to spare.

nodes: { vagrant: vagrant }
db:
  tidb: { version: v8.5.1 }   # or `from:` a URL, an archive or a folder of the three servers
time: 60s

tests:
  - name: bank
    workload: { bank: { tables: 5 } }
    nemesis: [kill, partition]

  - name: register
    workload: register
    nemesis: [kill, partition]

  - name: append-while-tikv-dies
    db:
      tidb: { version: v8.5.1, mode: optimistic }   # the mode that promises snapshot isolation
    workload: { list-append: { tables: 5 } }
    nemesis:
      - kill: { targets: majority, process: tikv }
      - partition: { shape: bridge }
