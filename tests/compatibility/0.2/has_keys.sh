# shellcheck shell=bash
# has_keys FILE KEY...: what reads that JSON may count on each of these keys.
has_keys() {
  local key
  for key in "${@:2}"; do
    grep -q "\"$key\":" "$1"
  done
}
