# Each name is a file of unittest cases and one of its classes, as in ../enc.
foreach(suite peer.Host peer.Device damage.Host damage.Device secrets.Keygen secrets.Keys
              secrets.Passwords secrets.Terminal streams.Streams streams.Ranges streams.InMemory
              streams.FullDisk)
  string(REPLACE "." "-" name "seal-command-${suite}")
  string(TOLOWER ${name} name)
  claes_test(NAME ${name} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PYTHON_PROGRAM} ${suite})
endforeach()

set(sources mapped_write.c output.c replacement.c)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/tools/io/)
add_executable(seal_command_placing placing.c ${sources})
target_link_libraries(seal_command_placing PRIVATE claes_tools_common claes_test_support)
claes_test(NAME seal-command-placing COMMAND seal_command_placing)
