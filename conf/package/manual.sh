#!/bin/sh
# Prints moongate(1), from what the binary that is the argument says to --help.
set -eu
binary=$1

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/`/\\(ga/g' -e 's/^\./\\\&./'
}

# show_help [COMMAND]
show_help() {
    text=$("$binary" "$@" --help)
    printf '.EX\n%s\n.EE\n' "$(printf '%s\n' "$text" | escape)"
}

version=$("$binary" --version)
cat <<END
.TH MOONGATE 1 "" "$version" "User Commands"
END
cat <<'END'
.SH NAME
moongate \- gateway between devices and Lua scripts
.SH SYNOPSIS
.B moongate
.I COMMAND
.RI [ ARGUMENT ]...
.SH DESCRIPTION
Moongate holds the connections of a fleet of devices, frames their protocols, runs Lua handlers on
each frame and stores the events that those publish.
Backends read the events and send commands through an HTTP API.
.PP
END
show_help
echo .SH COMMANDS
for command in $("$binary" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p'); do
    echo ".SS $command"
    show_help "$command"
done
cat <<'END'
.SH FILES
.TP
.I /etc/moongate/moongate.lua
The config of the service.
.TP
.I /var/lib/moongate
Its event store and admin token.
.TP
.I /usr/share/moongate/scripts
The shipped protocols.
.SH SEE ALSO
The manual starts at
.IR /usr/share/doc/moongate/README.md .
END
