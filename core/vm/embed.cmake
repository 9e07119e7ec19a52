# embed_files(OUTPUT FILE...) writes a C file that defines EMBEDDED (embedded.h) with the text of
# each FILE, named by its path in the project. NAME=PATH gives a file from elsewhere a name.
function(embed_files output)
  set(assembly "")
  set(rows "")
  foreach(file IN LISTS ARGN)
    set(source ${PROJECT_SOURCE_DIR}/${file})
    if(file MATCHES "^([^=]+)=(.+)$")
      set(file ${CMAKE_MATCH_1})
      set(source ${CMAKE_MATCH_2})
    endif()
    string(MAKE_C_IDENTIFIER "embedded_${file}" symbol)
    string(APPEND assembly
           "extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n"
           "__asm__(\".pushsection .rodata\\n${symbol}: "
           ".incbin \\\"${source}\\\"\\n.byte 0\\n.popsection\");\n")
    string(APPEND rows "    {\"${file}\", ${symbol}},\n")
    set_property(SOURCE ${output} APPEND PROPERTY OBJECT_DEPENDS ${source})
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT
       "#include \"vm/embedded.h\"\n${assembly}const struct embedded EMBEDDED[] = {\n${rows}    {0}};\n")
  set_property(SOURCE ${output} APPEND PROPERTY COMPILE_OPTIONS -fno-lto)
endfunction()
