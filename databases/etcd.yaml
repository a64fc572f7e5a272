about: "etcd 3.4 or later: the quick default."

options:
  reads:
    values: [linearizable, serializable]
    default: linearizable
more-settings: More flags for the server, without their dashes.

programs: etcd
release:
  default: v3.5.21
  urls: https://github.com/etcd-io/etcd/releases/download/v{version}/etcd-v{version}-linux-{arch}.tar.gz
memory: 64
disk: 192
peer-port: 2380

files:
  # What the commands below share. etcd ignores a certificate unless its URLs say https.
  etcd.sh: |
    {% set on = ["true", "t", "1"] -%}
    {% set peers_use_tls = settings.get("peer-auto-tls") | string | lower in on or settings.get("peer-cert-file") -%}
    {% set clients_use_tls = settings.get("auto-tls") | string | lower in on or settings.get("cert-file") -%}
    peer_scheme={{ "https" if peers_use_tls else "http" }}
    client_scheme={{ "https" if clients_use_tls else "http" }}
    client_urls=$client_scheme://0.0.0.0:2379{{ ",http://127.0.0.1:2378" if clients_use_tls }}

    # ask PATH [JSON]: asks this node's member.
    ask() { http POST 127.0.0.1:{{ 2378 if clients_use_tls else 2379 }}/v3/"$1" "${2-"{}"}"; }
    status() { ask maintenance/status | json_field "$1"; }
    # A linearizable read waits until the member has caught up with a leader.
    catch_up() { ask kv/range '{"key":"AA=="}' >/dev/null; }
    leads() { own=$(status member_id) && [ -n "$own" ] && [ "$own" = "$(status leader)" ]; }
    # Prints a line for each member.
    members() { list=$(ask cluster/member/list) && echo "$list" | tr '{' '\n' | grep peerURLs; }
    is_at() { grep -F "\"$peer_scheme://$1:2380\""; }

processes:
  - name: etcd
    # 3.4 exits on arm64 without the variable. Elsewhere it is ignored.
    command: >-
      . {{ conf }}/etcd.sh;
      ETCD_UNSUPPORTED_ARCH=arm64 etcd --name={{ node.name }} --data-dir={{ data }}/etcd
      --listen-peer-urls=$peer_scheme://0.0.0.0:2380
      --listen-client-urls=$client_urls
      --initial-advertise-peer-urls=$peer_scheme://{{ node.address }}:2380
      --advertise-client-urls=$client_scheme://{{ node.address }}:2379
      --initial-cluster-token={{ namespace }}
      {% if joining %}--initial-cluster-state=existing --initial-cluster={{ joining }}
      {% else %}--initial-cluster={% for it in nodes %}{{ it.name }}=$peer_scheme://{{ it.address }}:2380{{ "," if not loop.last }}{% endfor %}
      {% endif %}
      {% for flag, value in settings | items %} --{{ flag }}={{ value }}{% endfor %}
    port: 2379

ready: . {{ conf }}/etcd.sh; catch_up
leader: . {{ conf }}/etcd.sh; leads
version: . {{ conf }}/etcd.sh; status version

client:
  etcd:
    reads: "{{ options.reads }}"
    tls: "{{ settings.get('cert-file') is string or settings.get('auto-tls') == true }}"
consistency: "{{ 'serializable' if options.reads == 'serializable' }}"

integrity:
  # etcd's own hash of its history is on the peers' port, but not in the oldest releases.
  # The checksum is of the keys as they are now.
  digest: |
    . {{ conf }}/etcd.sh
    catch_up
    applied=$(status raftAppliedIndex)
    hash=
    [ $peer_scheme = https ] || hash=$(http GET 127.0.0.1:2380/members/hashkv '{}') || :
    keys=$(HTTP_SECONDS=50 ask kv/range '{"key":"AA==","range_end":"AA==","serializable":true}')
    [ "$applied" = "$(status raftAppliedIndex)" ] || fail it is still being written to
    echo "entry $applied${hash:+, compacted at $(echo "$hash" | json_field compact_revision)}"
    echo "revision $(echo "$keys" | cut -d '}' -f 1 | json_field revision)"
    [ -z "$hash" ] || echo "hash $(echo "$hash" | json_field hash)"
    echo "checksum $(echo "$keys" | cut -d '}' -f 2- | tr -d ' ' | cksum | cut -d ' ' -f 1)"

member:
  remove: |
    . {{ conf }}/etcd.sh
    id=$(members | is_at {{ target.address }} | json_field ID)
    ask cluster/member/remove "{\"ID\":\"$id\"}"
  verify: |
    . {{ conf }}/etcd.sh
    catch_up
    listed=$(members)
    ! echo "$listed" | is_at {{ target.address }} >/dev/null || fail {{ target }} is still a member
    echo "members left: $(echo "$listed" | wc -l)"
  # Prints the members that the newcomer must know.
  add: |
    . {{ conf }}/etcd.sh
    catch_up
    members | is_at {{ target.address }} >/dev/null ||
      ask cluster/member/add "{\"peerURLs\":[\"$peer_scheme://{{ target.address }}:2380\"]}" >/dev/null
    listed=$(members)
    {
      {% for it in nodes %}! echo "$listed" | is_at {{ it.address }} >/dev/null || echo {{ it.name }}=$peer_scheme://{{ it.address }}:2380
      {% endfor %}
    } | paste -sd ,

faults:
  compact:
    about: Throws away all of etcd's history before the present revision.
    targets: leader
    inject: |
      . {{ conf }}/etcd.sh
      revision=$(status revision)
      echo "$revision" >{{ conf }}/compacted
      # It refuses if nothing was written since the last time, which the proof allows for.
      HTTP_SECONDS=30 ask kv/compaction "{\"revision\":$revision,\"physical\":true}" || :
    verify: |
      . {{ conf }}/etcd.sh
      revision=$(cat {{ conf }}/compacted)
      [ "$revision" -gt 1 ] || fail nothing had been written
      ask kv/range "{\"key\":\"AA==\",\"serializable\":true,\"revision\":$((revision - 1))}" 2>&1 |
        grep -q 'has been compacted' || fail "revision $((revision - 1)) can still be read"
      echo "the revisions before $revision are gone"

  defragment:
    about: Has members rewrite their database files, which blocks them meanwhile.
    targets: random
    inject: |
      . {{ conf }}/etcd.sh
      stat -c %i {{ data }}/etcd/member/snap/db >{{ conf }}/inode
      HTTP_SECONDS=50 ask maintenance/defragment
    verify: |
      [ "$(stat -c %i {{ data }}/etcd/member/snap/db)" != "$(cat {{ conf }}/inode)" ] || fail its file is the same
      echo its file was rewritten

  step-down:
    about: Has the leader hand over to another member.
    targets: leader
    least-nodes: 2
    inject: |
      . {{ conf }}/etcd.sh
      # A member that is down cannot take over.
      for heir in $(members | json_field ID | grep -vx "$(status member_id)"); do
        leads || break
        ask maintenance/transfer-leadership "{\"targetID\":\"$heir\"}" && exit
      done
      fail no member took over
    verify: |
      . {{ conf }}/etcd.sh
      leader=$(status leader)
      [ -n "$leader" ] && [ "$leader" != "$(status member_id)" ] || fail no other member leads
      echo another member leads
