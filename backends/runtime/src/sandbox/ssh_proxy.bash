# shellcheck shell=bash
# ssh's ProxyCommand: joins the standard streams to a tunnel through the gate.
# Arguments: the gate's address and port, then the server's name and port.

host=$3
[[ $host != *:* ]] || host=[$host]
exec 3<>"/dev/tcp/$1/$2" || exit
printf 'CONNECT %s:%s HTTP/1.1\r\n\r\n' "$host" "$4" >&3
read -r _ status reason <&3
if [[ $status != 200 ]]; then
  printf '%s\n' "${reason%$'\r'}" >&2
  exit 1
fi
while read -r header <&3 && [[ $header != $'\r' ]]; do :; done
cat <&0 >&3 2>&- &
exec cat <&3
