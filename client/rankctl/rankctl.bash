# Completion for rankctl. The commands and options come from its --help, so they cannot go stale.
_rankctl() {
  local program=$1 word=$2 previous=$3 command='' cluster=() choices index
  for ((index = 1; index < COMP_CWORD; ++index)); do
    case ${COMP_WORDS[index]} in
      --dir) cluster=(--dir "${COMP_WORDS[++index]/#\~/$HOME}") ;;
      -*) ;;
      *) command=${command:-${COMP_WORDS[index]}} ;;
    esac
  done
  case $previous:$command:$word in
    --dir:* | --topology:* | --send:* | backup:backup:*) compopt -o default; return ;;
    --signal:* | [0-9]*:signal:*) choices=$(compgen -A signal | sed -n 's/^SIG//p') ;;
    --sweep:*) choices=$(timeout 2 "$program" jobs --active "${cluster[@]}" 2>/dev/null |
      sed -nE 's/^[^(]*\(task [0-9]+ of sweep ([0-9]+).*/\1/p' | sort -u) ;;
    --task:* | --rank:*) ;;
    *:*:-*) choices=$("$program" ${command:+"$command"} --help 2>/dev/null | grep -oE -- '--[a-z-]+' | sort -u) ;;
    *::*) choices=$("$program" --help | sed -nE 's/^  ([a-z][a-z-]*) .*/\1/p') ;;
    *:show:* | *:wait:* | *:attach:* | *:remove-output:*)
      choices=$(_rankctl_names "$program" jobs "${cluster[@]}") ;;
    *:signal:* | *:cancel:* | *:stacks:* | *:top:* | *:exec:*)
      choices=$(_rankctl_names "$program" jobs --active "${cluster[@]}") ;;
    *:drain:* | *:resume:* | *:forget:*) choices=$(_rankctl_names "$program" nodes "${cluster[@]}") ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}

# The first column of a listing. A cluster that is down must not hold up the prompt.
_rankctl_names() {
  timeout 2 "$@" 2>/dev/null | sed -nE '2,$s/^([[:alnum:]._-]+) .*/\1/p'
}

complete -F _rankctl rankctl
