# etcd as a custom database, beside an uploaded script on one node. The test adds the faults.
nodes: { lab: 3 }
db:
  custom:
    programs: extra
    from: files
    settings: { words: "it's $HOME; and more" }
    files:
      etcd.log: |
        {{ node }} has the peers {{ peers | join(", ") }}
    processes:
      - name: etcd
        set-up: seq 1000 >{{ data }}/spare; sync {{ data }}/spare
        command: >-
          etcd --name {{ node.name }} --data-dir {{ data }}/etcd
          --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://{{ node.address }}:2380
          --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://{{ node.address }}:2379
          --initial-cluster {% for it in nodes %}{{ it.name }}=http://{{ it.address }}:2380{{ "," if not loop.last }}{% endfor %}
        port: 2379
      - name: extra
        when: node == nodes | last
        command: extra {{ settings.words }}
        stop-signal: INT
    ready: >-
      bash -c 'exec 3<>/dev/tcp/127.0.0.1/2379; printf "GET /metrics HTTP/1.0\r\n\r\n" >&3; cat <&3' |
      grep -x 'etcd_server_has_leader 1'
    leader: >-
      bash -c 'exec 3<>/dev/tcp/127.0.0.1/2379; printf "GET /metrics HTTP/1.0\r\n\r\n" >&3; cat <&3' |
      grep -x 'etcd_server_is_leader 1'
    logs: "{{ conf }}/etcd.log"
    client: etcd
tests: [{ name: all, workload: register }]
rate: 100
disk-size: 512MiB
