# Runs while installing: writes the man page of `binary` into `folder`.
cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/")
set(page "$ENV{DESTDIR}${folder}/moongate.1")
message(STATUS "Installing: ${page}")
file(MAKE_DIRECTORY "$ENV{DESTDIR}${folder}")
execute_process(COMMAND sh "${CMAKE_CURRENT_LIST_DIR}/manual.sh" "${binary}" OUTPUT_FILE "${page}"
                COMMAND_ERROR_IS_FATAL ANY)
file(CHMOD "${page}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${folder}/moongate.1")
