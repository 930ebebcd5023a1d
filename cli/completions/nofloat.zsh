#compdef nofloat
# Completion of nofloat for zsh. The program gives the candidates, from its own tables of flags.
local -a lines
lines=("${(@f)$(${~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
compset -P 1 '-*='
case $lines[1] in
  files) _files ;;
  folders) _files -/ ;;
  *)
    lines=("${(@)${(@)lines[2,-1]//\\/\\\\}//:/\\:}")
    lines=("${(@)${(@)lines%$'\t'}/$'\t'/:}")
    _describe nofloat lines
    ;;
esac
