add_library(claes_bench STATIC
  apis.c chart.c contenders.c crowd.c data.c goals.c machine.c measure.c options.c report.c sweep.c
  targets.c)
target_link_libraries(claes_bench PUBLIC claes_tools_common ${CMAKE_DL_LIBS})

# Only the header is used here. The library is opened at run time, so claes does not depend on it.
find_path(GCRYPT_INCLUDE_DIR gcrypt.h DOC "Folder of gcrypt.h, for `claes bench` to compare with")
if(GCRYPT_INCLUDE_DIR)
  target_include_directories(claes_bench SYSTEM PRIVATE ${GCRYPT_INCLUDE_DIR})
  target_compile_definitions(claes_bench PRIVATE CLAES_HAVE_GCRYPT)
endif()

target_sources(claes_command PRIVATE command.c)
target_link_libraries(claes_command PRIVATE claes_bench)
