add_library(claes_bench STATIC
  apis.c chart.c contenders.c crowd.c data.c floor.c goals.c machine.c measure.c options.c report.c
  sweep.c targets.c)
target_link_libraries(claes_bench PUBLIC claes_tools_common ${CMAKE_DL_LIBS})

# Only headers are used here. The libraries are opened at run time, so claes depends on neither.
find_path(GCRYPT_INCLUDE_DIR gcrypt.h DOC "Folder of gcrypt.h, for `claes bench` to compare with")
find_path(IPSEC_MB_INCLUDE_DIR intel-ipsec-mb.h DOC "Folder of intel-ipsec-mb.h, likewise")
foreach(rival GCRYPT IPSEC_MB)
  if(${rival}_INCLUDE_DIR)
    target_include_directories(claes_bench SYSTEM PRIVATE ${${rival}_INCLUDE_DIR})
    target_compile_definitions(claes_bench PRIVATE CLAES_HAVE_${rival})
  endif()
endforeach()

target_sources(claes_command PRIVATE command.c)
target_link_libraries(claes_command PRIVATE claes_bench)
