# CPack runs this on the staged files. Debian wants a man page and a changelog compressed.
set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
file(READ ${share}/doc/moongate/CHANGELOG.md changes)
file(WRITE ${share}/doc/moongate/changelog "${changes}")
execute_process(COMMAND gzip -9n ${share}/man/man1/moongate.1 ${share}/doc/moongate/changelog
                COMMAND_ERROR_IS_FATAL ANY)
