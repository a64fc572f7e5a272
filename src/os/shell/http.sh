# shellcheck shell=sh
# For databases that are run through HTTP and JSON, on nodes that may have neither curl nor jq.

# http METHOD HOST:PORT/PATH [BODY]: prints the body of the answer, and fails unless that is a success.
# It waits for HTTP_SECONDS, or else for 5.
http() (
  # Under HTTP/1.0 the body comes in one piece. A server may be slow to close the connection after it.
  # shellcheck disable=SC2016 # For the inner shell.
  body=$(timeout --foreground "${HTTP_SECONDS:-5}" bash --norc -c '
    address=${1%%/*} length=
    exec 3<>"/dev/tcp/${address%:*}/${address##*:}" || exit
    printf "%s /%s HTTP/1.0\r\nHost: %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" \
      "$0" "${1#*/}" "$address" "${#2}" "$2" >&3
    read -r _ status _ <&3
    while read -r name value <&3 && [[ $name == *: ]]; do
      [ "${name,,}" != content-length: ] || length=${value//[^0-9]}
    done
    if [ -n "$length" ]; then head -c "$length"; else cat; fi <&3
    [[ $status == 2* ]]' "$1" "$2" "${3-}" 2>/dev/null) || fail "$2: ${body:-no answer}"
  printf '%s\n' "$body"
)

# json_field NAME: prints each number or simple string of that name in the JSON on its input.
json_field() {
  grep -o "\"$1\": *\"\\?[^\",}]*" | sed 's/^[^:]*: *"\?//'
}
