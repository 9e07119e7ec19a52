"""Every path that users call, each beside its floor or a peer."""
from kit.run import main
from paths import backends, bodies, connections, control, downloads, handlers, protocols

main(bodies.TABLE, handlers.TABLE, connections.COUNTS, connections.WAITS, connections.TRANSPORTS,
     protocols.TABLE, backends.PUBLISH_TABLE, backends.SCATTERED_TABLE, control.TABLE,
     downloads.TABLE, runs=5)
