# It links only with clang and -DMOONGATE_SANITIZE=...,fuzzer-no-link, as `./dev fuzz` builds it.
set(CORE ${PROJECT_SOURCE_DIR}/core)
file(GLOB SOURCES CONFIGURE_DEPENDS *.c ${CORE}/wire/*.c ${CORE}/vm/*.c)
foreach(name base/address base/buffer base/error base/log base/log_format base/memory base/metrics
        base/spelling base/thread bus/event config/device_cell config/device_list config/secret
        config/sheet io/redis_url)
  list(APPEND SOURCES ${CORE}/${name}.c)
endforeach()

add_executable(fuzz EXCLUDE_FROM_ALL ${SOURCES} ${PROJECT_BINARY_DIR}/embedded.c)
target_include_directories(fuzz PRIVATE ${CORE})
target_include_directories(fuzz SYSTEM PRIVATE ${MSGPACK_INCLUDE_DIRS})
target_link_libraries(fuzz PRIVATE PkgConfig::LIBRARIES ${CSV} ${UNISTRING} m)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer LINKER:--wrap=getaddrinfo)
