#!/usr/bin/env bash
# Stands in for the machines of the guides: see test_guides.py. A machine's /etc and /var lie under
# $HOME/ADDRESS, and its services are real processes in this shell's process group.

trap 'kill -KILL 0' EXIT

# The guides sleep only between tries, so this ends a wait that is in vain.
sleep() {
  ((SECONDS < PATIENCE_S)) || exit 1
  command sleep 0.1
}

# Prints its input with the paths of $machine.
localize() { sed -E "s#(^|[^[:alnum:]])/(etc|var)/#\1$HOME/$machine/\2/#g"; }

ssh() {
  machine=${1#root@}
  mkdir -p "$HOME/$machine"/{etc/default,var/lib,var/backups}
  (
    cd "$HOME/$machine" || exit
    export LAPSE_URL=$machine:7379
    eval "$(localize <<<"$2")"
  )
}

scp() {
  local word words=()
  for word; do
    if [[ $word =~ ^root@(.*):(.*) ]]; then
      mkdir -p "$HOME/${BASH_REMATCH[1]}"
      word=$HOME/${BASH_REMATCH[1]}/${BASH_REMATCH[2]}
    fi
    words+=("$word")
  done
  cp "${words[@]}"
}

# There is one user.
chown() { test -e "${@: -1}"; }

# As the package's postinst does, it starts a node with the sample options, or restarts the node.
apt() {
  [[ $* == *.deb* ]] || return 0
  mkdir -p etc/lapse
  [[ -f etc/lapse/lapse.conf ]] ||
    sed "s/^bind .*/bind $machine/; s/^port .*/port $PORT/" "$SAMPLE" >etc/lapse/lapse.conf
  systemctl restart lapse
  echo "Installed on $machine"
}

systemctl() {
  local unit
  for unit in "${@:2}"; do
    [[ $unit == --* ]] && continue
    case $* in
      start*) start "$unit" ;;
      stop* | 'disable --now'*) stop "$unit" TERM ;;
      restart*) stop "$unit" TERM && start "$unit" ;;
      'kill --signal=KILL'*) stop "$unit" KILL ;;
      *) return 1 ;;
    esac
  done
}

# A service holds the lock on its pid file for as long as it runs.
start() (
  exec 9>>"$1.pid"
  flock --nonblock 9 || return 0
  "run_$1" </dev/null &>>"$1.log" &
  echo $! >"$1.pid"
)

stop() { flock --nonblock "$1.pid" true || { kill "-$2" "$(<"$1.pid")" && flock "$1.pid" true; }; }

run_lapse() {
  localize <etc/lapse/lapse.conf >lapse.conf
  mkdir -p var/lib/lapse
  exec lapsed lapse.conf --dir var/lib/lapse --io-threads 2
}

# On loopback every peer connects from 127.0.0.1, which its certificate does not name.
run_etcd() {
  local settings
  mapfile -t settings < <(localize <etc/default/etcd)
  exec env "${settings[@]}" ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION=true etcd
}
