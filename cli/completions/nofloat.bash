# Completion of nofloat for bash. The program gives the candidates, from its own tables of flags.
_nofloat() {
  local line=${COMP_LINE:0:COMP_POINT} words typed kind candidate
  read -ra words <<<"$line"  # COMP_WORDS would also be cut at each : = and @
  [[ $line == *[[:space:]] ]] && words+=("")
  typed=${words[${#words[@]} - 1]#-*=}
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r candidate _; do
      printf -v candidate %q "${candidate:${#typed}-${#2}}"  # bash replaces only $2, the end of the word
      COMPREPLY+=("$candidate")
    done
  } < <("${1/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
  case $kind in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
  esac
}
complete -F _nofloat nofloat
