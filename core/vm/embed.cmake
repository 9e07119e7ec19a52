# embed_files(OUTPUT FILE...) writes a C file that defines EMBEDDED (embedded.h) with the text of
# each FILE, named by its path in the project.
function(embed_files output)
  set(assembly "")
  set(rows "")
  foreach(file IN LISTS ARGN)
    string(MAKE_C_IDENTIFIER "embedded_${file}" symbol)
    string(APPEND assembly
           "extern const char ${symbol}[] __attribute__((visibility(\"hidden\")));\n"
           "__asm__(\".pushsection .rodata\\n${symbol}: "
           ".incbin \\\"${PROJECT_SOURCE_DIR}/${file}\\\"\\n.byte 0\\n.popsection\");\n")
    string(APPEND rows "    {\"${file}\", ${symbol}},\n")
    set_property(SOURCE ${output} APPEND PROPERTY OBJECT_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT
       "#include \"vm/embedded.h\"\n${assembly}const struct embedded EMBEDDED[] = {\n${rows}    {0}};\n")
  set_property(SOURCE ${output} APPEND PROPERTY COMPILE_OPTIONS -fno-lto)
endfunction()
