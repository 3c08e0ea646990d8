# shellcheck shell=bash
# What the tests in this folder share. Each is a script whose first argument names the case to run.
set -Eeuo pipefail
trap 'echo "failed at ${BASH_SOURCE[0]}:$LINENO: $BASH_COMMAND" >&2' ERR
unset RANKD_SOCKET

# same EXPECTED ACTUAL
same() {
  [[ $1 == "$2" ]] && return
  printf 'line %s: expected "%s", got "%s"\n' "${BASH_LINENO[0]}" "$1" "$2" >&2
  return 1
}

# exits CODE PATTERN COMMAND...: the command exits with CODE, and its output holds PATTERN.
exits() {
  local expected=$1 pattern=$2 code=0 output
  shift 2
  output=$("$@" 2>&1) || code=$?
  [[ $code == "$expected" ]] && grep -qE -- "$pattern" <<<"$output" && return
  printf 'line %s: expected %s and /%s/, got %s and:\n%s\n' \
    "${BASH_LINENO[0]}" "$expected" "$pattern" "$code" "$output" >&2
  return 1
}

patience=60
# eventually COMMAND...: waits up to $patience seconds for the command to succeed.
eventually() {
  local deadline=$((SECONDS + patience))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "line ${BASH_LINENO[0]}: never true: $*" >&2; return 1; }
    sleep 0.02
  done
}

is_gone() { [[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"; }

# A rank that tells its pid in ./pid.RANK, waits for ./go, and exits with three times its rank.
# shellcheck disable=SC2016,SC2034
gated_rank=(bash -c '
  echo "before $RANKD_RANK"
  echo $$ >"draft.$RANKD_RANK" && mv "draft.$RANKD_RANK" "pid.$RANKD_RANK"
  until [[ -e go ]] || ((SECONDS > 150)); do sleep 0.02; done
  echo "after $RANKD_RANK"
  exit $((RANKD_RANK * 3))')
